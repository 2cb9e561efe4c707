"""Scores predictions against a bank's references, and summarises the bank's studies and labels."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from kneec.base.errors import InputError
from kneec.oof.bank.bank import Bank
from kneec.oof.bank.tables import NEGATIVE, POSITIVE, SKIPPED
from kneec.oof.scoring.auc import auc_table, mean_defined, primary_score
from kneec_runtime.blend import Scores


@dataclass(frozen=True)
class ReferenceScore:
    """The macro AUC and each finding's AUC against one reference."""

    macro: float | None
    findings: dict[str, float]
    """The AUC of each finding that is predicted and has both classes."""


@dataclass(frozen=True)
class Score:
    """The AUCs of one set of predictions against all the references of a bank."""

    primary: float
    """The macro AUC over all folds together, averaged over the primary references."""
    fold_mean: float | None
    """The mean of each fold's own primary score; None with fewer than two folds."""
    references: dict[str, ReferenceScore]


@dataclass(frozen=True)
class LabelCounts:
    """How many of one reference's labels are positive, negative and skipped."""

    positive: int
    negative: int
    skipped: int
    one_class: list[str]
    """Findings that have no AUC against this reference, and so are left out of its macro AUC."""


@dataclass(frozen=True)
class Basis:
    """A summary of the studies and labels on which a set of scores was computed."""

    studies: int
    lost: dict[str, int]
    """For each table that lost studies in the alignment, how many it lost."""
    primary: list[str]
    labels: dict[str, LabelCounts]
    synthetic: bool


def nan_to_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def measure(scores: Scores, bank: Bank) -> Score:
    """Scores [study, finding] predictions against every reference of the bank."""
    references = {
        name: ReferenceScore(
            nan_to_none(float(mean_defined(aucs))),
            {f: auc for f, auc in zip(bank.findings, aucs.tolist(), strict=True) if not np.isnan(auc)},
        )
        for name, aucs in zip(bank.labels, auc_table(scores, bank.labels.values()), strict=True)
    }
    macros = [macro for name in bank.primary if (macro := references[name].macro) is not None]
    if not macros:
        own = ", ".join(compress(bank.findings, ~np.isnan(scores[0])))
        raise InputError(f"none of the predicted findings has both a positive and a negative label: {own}")
    folds = [bank.folds == fold for fold in bank.fold_numbers]
    each = [primary_score(scores[rows], [labels[rows] for labels in bank.primary_labels]) for rows in folds]
    fold_mean = nan_to_none(float(mean_defined(np.array(each)))) if len(each) > 1 else None
    return Score(float(np.mean(macros)), fold_mean, references)


def basis_of(bank: Bank) -> Basis:
    """Summarises the bank.

    Raises InputError if no finding has both classes, so that nothing can be scored.
    """
    counts = {}
    for name, labels in bank.labels.items():
        positive, negative, skipped = ((labels == kind).sum(axis=0) for kind in (POSITIVE, NEGATIVE, SKIPPED))
        one_class = [f for f, pairs in zip(bank.findings, positive * negative, strict=True) if not pairs]
        counts[name] = LabelCounts(int(positive.sum()), int(negative.sum()), int(skipped.sum()), one_class)
    if all(len(counts[name].one_class) == len(bank.findings) for name in bank.primary):
        raise InputError(
            f"no finding has both a positive and a negative label in {', '.join(bank.primary)} "
            f"among these {len(bank.studies):,} studies",
            help="if 0.5 means absent, give the reference `unmentioned: negative`",
        )
    return Basis(len(bank.studies), dict(bank.lost), list(bank.primary), counts, bank.synthetic)
