"""The `rank` reducer: the weighted mean of each study's percentile rank. Ties get their average rank."""

import numpy as np

from kneec_runtime.blend.reducers import Scores

# Mathematically equal scores can differ in their last bits through summation order, and must still tie.
TIE_TOLERANCE = 1e-13


def transform(scores: Scores) -> Scores:
    ranks = np.empty_like(scores)
    for finding, column in enumerate(scores.T):
        order = np.argsort(column)
        ordered = column[order]
        rises = np.diff(ordered) > TIE_TOLERANCE * np.abs(ordered[1:])
        edges = np.flatnonzero(np.concatenate(([True], rises, [True])))
        ranks[order, finding] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks / len(scores)


def restore(mean: Scores) -> Scores:
    return mean
