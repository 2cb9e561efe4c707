"""What each family does for an ensemble."""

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
    name: str
    standalone: float | None
    """On the family's own findings. None if each of them has one class."""
    correlation: float | None
    """Spearman's, as a mean over findings."""
    leave_one_out: float | None = None
    """The primary score without it, less the score with it. None if it is the whole ensemble."""
    mends: float | None = None
    breaks: float | None = None
    """The positive-negative pairs that it puts right and wrong, over all findings and primary references."""
    alone_in: tuple[str, ...] = ()
    """Findings that have no other source, where it therefore cannot be left out."""


def contributions(ensemble: Ensemble, bank: Bank, against: Ensemble | None = None) -> list[Contribution]:
    """A lone table is judged as a part of `against`: as it is there, or else as one more source."""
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
    """Columns whose dot products are Spearman correlations. A constant column is NaN."""
    ranks = reducer(RANK).transform(scores)
    centred = np.where(np.ptp(ranks, axis=0) > 0, ranks - ranks.mean(axis=0), np.nan)
    return np.asarray(centred / np.linalg.norm(centred, axis=0))
