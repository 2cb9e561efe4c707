"""Counts the positive-negative pairs that one set of scores orders differently from another."""

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, LabelMatrix
from kneec.oof.scoring.auc import PairCounts, negatives_below
from kneec_runtime.blend import Scores


class PairCounter:
    """Compares one finding's final scores with any number of earlier ones."""

    def __init__(self, scores: Scores, labels: LabelMatrix) -> None:
        order = np.argsort(scores)
        self._positives, self._negatives = (order[labels[order] == kind] for kind in (POSITIVE, NEGATIVE))
        self._below, self._up_to = negatives_below(scores[self._negatives], scores[self._positives])
        self.pairs = len(self._positives) * len(self._negatives)

    def fixed_and_broken(self, earlier: Scores) -> tuple[float, float]:
        """Returns how many pairs the final scores fix, and how many they break. A tie counts as half."""
        negatives = earlier.take(self._negatives)
        order = np.argsort(negatives)
        below, up_to = negatives_below(negatives.take(order), earlier.take(self._positives))
        prefixes = _PrefixCounter(order)
        # Each pair is counted twice, without its ties and with them. The two differ for few positives.
        right_in_both = 2 * prefixes.count(below, self._below)
        if (tied := np.flatnonzero((below != up_to) | (self._below != self._up_to))).size:
            right_in_both += prefixes.count(up_to[tied], self._up_to[tied])
            right_in_both -= prefixes.count(below[tied], self._below[tied])
        right_now, right_earlier = int((self._below + self._up_to).sum()), int((below + up_to).sum())
        return (right_now - right_in_both) / 2, (right_earlier - right_in_both) / 2


class _PrefixCounter:
    """Counts `permutation[:length] < limit` for many lengths and limits at once.

    Positions and values are both cut into blocks. A table of running totals answers for the whole blocks, so
    only the last block of positions and the last block of values are looked through.
    """

    def __init__(self, permutation: PairCounts) -> None:
        self._block = block = max(round(len(permutation) ** (2 / 3) / 8), 4)
        blocks = len(permutation) // block + 1
        positions = np.arange(blocks * block, dtype=np.int32)
        values, inverse = positions.copy(), np.empty_like(positions)
        values[: len(permutation)] = permutation
        inverse[values] = positions
        self._values, self._inverse = values.reshape(blocks, block), inverse.reshape(blocks, block)
        cells = (positions // block + 1) * (blocks + 1) + values // block + 1
        self._totals = np.bincount(cells, minlength=(blocks + 1) ** 2).reshape(blocks + 1, -1)
        self._totals = self._totals.cumsum(axis=1).cumsum(axis=0)
        self._first_few = np.tri(block, k=-1, dtype=bool)

    def count(self, lengths: PairCounts, limits: PairCounts) -> int:
        """Returns the total of the counts for each (length, limit) pair."""
        rows, columns = lengths // self._block, limits // self._block
        whole_rows = rows * self._block
        return (
            int(self._totals[rows, columns].sum())
            + self._in_last_block(self._values, rows, lengths - whole_rows, limits)
            + self._in_last_block(self._inverse, columns, limits - columns * self._block, whole_rows)
        )

    def _in_last_block(
        self, blocks: NDArray[np.int32], which: PairCounts, used: PairCounts, limits: PairCounts
    ) -> int:
        is_below = blocks.take(which, axis=0) < limits.astype(np.int32)[:, None]
        return int(np.count_nonzero(is_below & self._first_few.take(used, axis=0)))
