"""The competition's metric. A finding that lacks a class has no AUC, which is NaN here."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, Labels
from kneec_runtime.blend import Scores

Aucs = NDArray[np.float64]


def auc(scores: Scores, labels: Labels) -> float:
    """The share of positive-negative pairs in the right order, a tie counting half."""
    positives, negatives = np.sort(scores[labels == POSITIVE]), np.sort(scores[labels == NEGATIVE])
    if not (positives.size and negatives.size):
        return np.nan
    doubled = (
        negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
    )
    return float(doubled / (2 * positives.size * negatives.size))


def auc_table(scores: Scores, references: Iterable[Labels]) -> Aucs:
    """[reference, finding]."""
    columns = np.ascontiguousarray(scores.T)
    return np.array([[auc(*pair) for pair in zip(columns, labels.T, strict=True)] for labels in references])


def mean_defined(values: Aucs, axis: int = 0) -> Aucs:
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(defined, values, 0).sum(axis) / defined.sum(axis))


def primary_of(aucs: Aucs) -> Aucs:
    """The mean over references of the mean over findings, of [reference, finding, ...]."""
    return mean_defined(mean_defined(aucs, axis=1))


def primary_score(scores: Scores, references: Iterable[Labels]) -> float:
    return float(primary_of(auc_table(scores, references)))
