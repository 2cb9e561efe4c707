"""Counts the positive-negative pairs that a change puts right and puts wrong, without listing them."""

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, Labels
from kneec_runtime.blend import Scores

Places = NDArray[np.intp]


def mended_and_broken(before: Scores, after: Scores, labels: Labels) -> tuple[float, float]:
    """For one finding. Making or undoing a tie counts half, so their difference is the change in AUC."""
    positives, negatives = labels == POSITIVE, labels == NEGATIVE
    (old_order, old_below), (new_order, new_below) = (
        _places(scores[positives], scores[negatives]) for scores in (before, after)
    )
    new_place = np.empty_like(new_order)
    new_place[new_order] = np.arange(len(new_order))
    always_right = _dominated(new_place[old_order], old_below, new_below)
    return (int(new_below.sum()) - always_right) / 2, (int(old_below.sum()) - always_right) / 2


def _places(positives: Scores, negatives: Scores) -> tuple[Places, Places]:
    """The negatives' order, and how many lie below each positive: without its ties, then with them."""
    order = np.argsort(negatives)
    ordered = negatives[order]
    return order, np.concatenate([ordered.searchsorted(positives, side) for side in ("left", "right")])


def _dominated(values: Places, lengths: Places, limits: Places) -> int:
    """The sum of `(values[:length] < limit).sum()`, from the top bit down as in a wavelet matrix."""
    spans, total = np.stack([np.zeros_like(lengths), lengths]), 0
    zeros_before = np.zeros(len(values) + 1, np.intp)
    for bit in reversed(range(len(values).bit_length())):
        is_zero, limit_is_one = (values >> bit) & 1 == 0, (limits >> bit) & 1
        np.cumsum(is_zero, out=zeros_before[1:])
        zeros = zeros_before.take(spans)
        total += int((zeros[1] - zeros[0]) @ limit_is_one)
        spans = zeros + limit_is_one * (zeros_before[-1] + spans - 2 * zeros)
        values = np.concatenate([values.compress(is_zero), values.compress(~is_zero)])
    return total
