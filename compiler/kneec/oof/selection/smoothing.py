"""Reduces overfitting in the blend weights that the search has fitted.

AUC is a step function, so weights that maximise it also fit its noise. They are moved towards the weights of
a ridge-regularised linear discriminant, as far as that costs almost no AUC.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE
from kneec.oof.selection.candidates import FindingScorer, Roster
from kneec.oof.selection.objective import Objective

PARTS = 100
"""A smoothed roster's weights are whole percentages."""
_STEPS = (0.75, 0.5, 0.25)
_RIDGES = (1.0, 0.1)

FloatArray = NDArray[np.float64]


def smoothed(objective: Objective, roster: Roster, paid: Sequence[int], required: Sequence[int]) -> Roster:
    """Returns the roster with smoother weights, or unchanged if that would lose too much AUC.

    The loss allowed is that of misplacing one study of the rarer class by half the ranking.
    """
    moments = [_moments(scorer, paid) for scorer in objective.scorers]
    gap, spread, rare = (np.sum(each, axis=0) for each in zip(*moments, strict=True))
    climbed = np.array([roster.count(family) for family in paid]) / len(roster)
    anchors = [anchor for ridge in _RIDGES if (anchor := _discriminant(gap, spread, ridge)).any()]
    floor = objective(roster) - objective.weight / (2 * rare)
    for step in _STEPS:
        for anchor in anchors:
            parts = _rounded((1 - step) * climbed + step * anchor)
            candidate = tuple(np.repeat(paid, parts).tolist())
            if set(required) <= set(candidate) and objective(candidate) >= floor:
                return candidate
    return roster


def _moments(scorer: FindingScorer, families: Sequence[int]) -> tuple[FloatArray, FloatArray, float]:
    """Returns the difference of the class means, the pooled covariance, and the size of the rarer class."""
    values = scorer.values[families].astype(np.float64)
    gap, spread, rare = np.zeros(len(values)), np.zeros((len(values), len(values))), 0.0
    for labels in scorer.labels:
        sizes = []
        for kind, sign in ((POSITIVE, 1), (NEGATIVE, -1)):
            own = values.compress(labels == kind, axis=1)
            mean = own.mean(axis=1)
            own -= mean[:, None]
            gap += sign * mean
            spread += own @ own.T / own.shape[1]
            sizes.append(own.shape[1])
        rare += min(sizes) / len(scorer.labels)
    scale = spread.diagonal().mean() or 1.0
    return gap / np.sqrt(scale), spread / scale, rare


def _discriminant(gap: FloatArray, spread: FloatArray, ridge: float) -> FloatArray:
    """Returns non-negative discriminant weights that add up to one, or all zeros if no family helps."""
    spread = spread + ridge * np.diag(spread.diagonal() + 1e-9)
    weights, kept = np.zeros(len(gap)), np.flatnonzero(gap > 0)
    while kept.size and (solved := np.linalg.solve(spread[np.ix_(kept, kept)], gap[kept])).min() <= 0:
        kept = kept[solved > 0]
    if kept.size:
        weights[kept] = solved / solved.sum()
    return weights


def _rounded(weights: FloatArray) -> NDArray[np.intp]:
    """Rounds the weights to whole percentages by the largest remainder method."""
    parts = np.floor(PARTS * weights).astype(np.intp)
    parts[np.argsort(parts - PARTS * weights, kind="stable")[: PARTS - parts.sum()]] += 1
    return parts
