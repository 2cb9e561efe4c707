"""Measures what each family contributes to an ensemble's OOF score."""

from dataclasses import dataclass

import numpy as np

from kneec.oof.bank.bank import Bank
from kneec.oof.scoring.auc import mean_defined, primary_of, primary_score
from kneec.oof.scoring.ensembles import RANK, Ensemble
from kneec.oof.scoring.leave_one_out import LeaveOneOut
from kneec.oof.scoring.measures import nan_to_none
from kneec.oof.scoring.pairs import PairCounter
from kneec_runtime.blend import Scores, reducer


@dataclass(frozen=True)
class Contribution:
    """What one family contributes to an ensemble.

    This is its score alone, its correlation with the rest of the ensemble, and the effect of removing it.
    """

    name: str
    standalone: float | None
    """The family's own primary score, on the findings that it predicts. None if they all have one class."""
    correlation: float | None
    """The Spearman correlation with the other families' blend, averaged over findings."""
    leave_one_out: float | None = None
    """The primary score without the family, minus the score with it. None if it is the only family."""
    mends: float | None = None
    """How many ranking errors the family corrects.

    A ranking error is a negative study that the blend ranks above a positive one. This field's name and the
    next one's are keys of the JSON output.
    """
    breaks: float | None = None
    """How many ranking errors the family introduces."""
    alone_in: tuple[str, ...] = ()
    """The findings for which it is the only source, and from which it therefore cannot be left out."""


def contributions(ensemble: Ensemble, bank: Bank, against: Ensemble | None = None) -> list[Contribution]:
    """Returns each family's contribution. A single table is measured as a part of the ensemble `against`."""
    host = ensemble
    if against and len(ensemble.tables) == 1:
        host = against.including(*ensemble.tables.values())
    labels = bank.primary_labels
    values = {name: bank.values(table) for name, table in host.tables.items()}
    if len(values) == 1 and not against:
        return [
            Contribution(name, nan_to_none(primary_score(own, labels)), None) for name, own in values.items()
        ]
    blend = LeaveOneOut(host.blends, values)
    counters = [[PairCounter(*pair) for pair in zip(blend.scores.T, each.T, strict=True)] for each in labels]
    pairs = np.array([[counter.pairs or np.nan for counter in row] for row in counters])
    covers = np.array(host.blends[-1].covers)
    pairs = np.where(covers, pairs, np.nan)
    compared = standard_ranks(against.scores(bank)) if against else None
    found = []
    for name in ensemble.tables:
        rest, has_rest = blend.without(name)
        other = np.where(has_rest, standard_ranks(rest), np.nan) if compared is None else compared
        correlation = nan_to_none(float(mean_defined((standard_ranks(values[name]) * other).sum(axis=0))))
        alone = (name, nan_to_none(primary_score(values[name], labels)), correlation)
        if not has_rest.any():
            found.append(Contribution(*alone))
            continue
        changes = np.zeros((*pairs.shape, 2))
        for column in np.flatnonzero((rest != blend.scores).any(axis=0)):
            changes[:, column] = [row[column].fixed_and_broken(rest[:, column]) for row in counters]
        fixed, broken = np.moveaxis(changes, -1, 0)
        change = float(primary_of((broken - fixed) / pairs))
        alone_in = tuple(f for f, shared in zip(bank.findings, has_rest | ~covers, strict=True) if not shared)
        found.append(Contribution(*alone, change, float(fixed.sum()), float(broken.sum()), alone_in))
    return found


def standard_ranks(scores: Scores) -> Scores:
    """Returns centred unit-length ranks, whose dot products are Spearman correlations.

    Constant columns are NaN.
    """
    ranks = reducer(RANK).transform(scores)
    centred = np.where(np.ptp(ranks, axis=0) > 0, ranks - ranks.mean(axis=0), np.nan)
    return np.asarray(centred / np.linalg.norm(centred, axis=0))
