"""Computes ROC AUC, the competition's metric. It is NaN for a finding with one class or no predictions."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, LabelMatrix
from kneec_runtime.blend import Scores

Aucs = NDArray[np.float64]
PairCounts = NDArray[np.intp]


def auc(scores: Scores, labels: LabelMatrix) -> float:
    """Returns the ROC AUC, which is the share of positive-negative pairs in the right order.

    A tie counts as half.
    """
    positives, negatives = (np.sort(scores.compress(labels == kind)) for kind in (POSITIVE, NEGATIVE))
    if not (positives.size and negatives.size) or np.isnan(positives[-1]):
        return np.nan
    below, up_to = negatives_below(negatives, positives)
    return float((below.sum() + up_to.sum()) / (2 * positives.size * negatives.size))


def negatives_below(sorted_negatives: Scores, positives: Scores) -> tuple[PairCounts, PairCounts]:
    """Returns how many negatives lie below each positive, first excluding ties and then including them."""
    below = sorted_negatives.searchsorted(positives)
    up_to = below.copy()
    if sorted_negatives.size:
        tied = np.flatnonzero(sorted_negatives.take(below, mode="clip") == positives)
        up_to[tied] = sorted_negatives.searchsorted(positives[tied], "right")
    return below, up_to


def auc_table(scores: Scores, references: Iterable[LabelMatrix]) -> Aucs:
    """Returns the AUC of each finding against each reference, as [reference, finding]."""
    columns = np.ascontiguousarray(scores.T)
    return np.array([[auc(*pair) for pair in zip(columns, labels.T, strict=True)] for labels in references])


def mean_defined(values: Aucs, axis: int = 0) -> Aucs:
    """Returns the mean along an axis, ignoring NaN."""
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(defined, values, 0).sum(axis) / defined.sum(axis))


def primary_of(aucs: Aucs) -> Aucs:
    """Returns the primary score: [reference, finding, ...] AUCs averaged over findings, then references."""
    return mean_defined(mean_defined(aucs, axis=1))


def primary_score(scores: Scores, references: Iterable[LabelMatrix]) -> float:
    """Returns the primary score of these predictions: their macro AUC, averaged over the references."""
    return float(primary_of(auc_table(scores, references)))
