"""Scores many candidate blends of one finding at once, for the search alone.

A score and its labels are packed into one 32-bit key, so that one plain sort serves two references.
The result is within `TIE_ERROR` of the true AUC of the float32 sums. No reported figure comes from here.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, SKIPPED, LabelMatrix

Roster = tuple[int, ...]
"""The families of one blend, as sorted indices into the pool.

A family that appears twice has twice the weight.
"""
Additions = tuple[Roster, Sequence[int]]
"""A roster and some families, each of which is added to it alone to give one candidate."""
SearchValues = NDArray[np.float32]
SortKeys = NDArray[np.uint32]

MAX_UNITS = 1000
TIE_ERROR = 2e-5
_SHORT_ROSTER = 16  # Up to this length, adding the rows up again is as fast as updating a sum.
_LONG_ROSTER = 50  # A longer one repeats its families, which are then multiplied and not added up.
_LABEL_BITS = 4
_LABEL_MASK = np.uint32(2**_LABEL_BITS - 1)
_CELLS = 2**17  # keys sorted in one call, few enough to stay in the cache


def packable(columns: SearchValues) -> SearchValues:
    """Rescales one finding's [family, study] so that any sum of `MAX_UNITS` rows lies in [2^-31, 2).

    All float32 values in that range begin with the same four bits, which makes room for the labels.
    """
    low, span = float(columns.min()), float(np.ptp(columns)) or 1.0
    return np.asarray((columns.astype(np.float64) - low) * (2.0**-10 / span) + 2.0**-31, dtype=np.float32)


class FindingScorer:
    """The weighted sum of one finding's AUCs against the references, each of which has both classes."""

    def __init__(self, values: SearchValues, labels: LabelMatrix, weights: Sequence[float]) -> None:
        labelled = (labels != SKIPPED).any(axis=0)
        self.weight = sum(weights)
        self.values = values if labelled.all() else values.compress(labelled, axis=1)
        self.labels = labels.compress(labelled, axis=1)
        self._summed: set[int] = set()
        self._sum = np.zeros(self.values.shape[1])
        pairs = (slice(start, start + 2) for start in range(0, len(labels), 2))
        self._references = [_References(self.labels[pair], weights[pair]) for pair in pairs]

    def scores(self, candidates: Sequence[Additions]) -> NDArray[np.float64]:
        """Returns the score of every candidate roster, in order."""
        batches = (sum(each.scores(sums) for each in self._references) for sums in self._sums(candidates))
        return np.hstack(list(batches))

    def _sums(self, candidates: Sequence[Additions]) -> Iterator[SearchValues]:
        """Yields the candidates' summed predictions in batches, as [candidate, study].

        All batches reuse one buffer.
        """
        count, studies = sum(len(extras) for _, extras in candidates), self.values.shape[1]
        buffer = np.empty((min(max(_CELLS // studies, 4), count), studies), np.float32)
        filled = 0
        for roster, extras in candidates:
            total = self._total(roster)
            for extra in extras:
                np.add(total, self.values[extra], out=buffer[filled])
                if (filled := filled + 1) == len(buffer):
                    yield buffer
                    filled = 0
        if filled:
            yield buffer[:filled]

    def _total(self, roster: Roster) -> SearchValues:
        if len(roster) > _SHORT_ROSTER and len(families := set(roster)) == len(roster):
            return self._updated_total(families)
        rows = np.array(roster, np.intp)
        if len(rows) <= _LONG_ROSTER:
            return np.asarray(self.values.take(rows, axis=0).sum(axis=0))
        counts = np.bincount(rows).astype(np.float32)
        (rows,) = counts.nonzero()
        return np.asarray(np.einsum("i,ij->j", counts[rows], self.values.take(rows, axis=0)))

    def _updated_total(self, families: set[int]) -> SearchValues:
        """Updates the previous sum, since the search's successive rosters differ in only a few families.

        Sums of `packable` values are exact in float64, so the result does not depend on what came before.
        """
        if len(families ^ self._summed) > len(families):
            self._summed, self._sum = set(), np.zeros_like(self._sum)
        for family in self._summed - families:
            self._sum -= self.values[family]
        for family in families - self._summed:
            self._sum += self.values[family]
        self._summed = families
        return self._sum.astype(np.float32)


class _References:
    """One or two references, each with a bit for its positives and a bit for its negatives."""

    def __init__(self, labels: LabelMatrix, weights: Sequence[float]) -> None:
        classes = np.stack([labels == POSITIVE, labels == NEGATIVE])
        bits = 1 << np.arange(2 * len(labels), dtype=np.uint8).reshape(2, -1, 1)
        self._codes = (classes * bits).sum(axis=(0, 1), dtype=np.uint32)
        self._masks = bits[..., None]
        pairs = classes.sum(axis=-1).prod(axis=0)
        self._count_type = np.int32 if pairs.max() < 2**31 else np.int64
        self._per_pair = (np.array(weights) / pairs)[:, None]
        # A run of n tied neighbours holds at most (n + 1)^2 / 4 pairs, and each is off by a half.
        self._harmless_ties = np.sqrt(8 * TIE_ERROR * pairs.min()) - 1

    def scores(self, sums: SearchValues) -> NDArray[np.float64]:
        keys = sums.view(np.uint32) << np.uint32(_LABEL_BITS)
        keys |= self._codes
        keys.sort(axis=1)
        scores = self._ordered_pairs(keys)
        ties = (keys[:, 1:] ^ keys[:, :-1]) <= _LABEL_MASK
        if np.count_nonzero(ties) > self._harmless_ties:
            tied = [row for row in range(len(keys)) if np.count_nonzero(ties[row]) > self._harmless_ties]
            if tied:
                # Ties were broken by label. Breaking each the other way too gives it exactly half.
                flipped = np.sort(keys[tied] ^ _LABEL_MASK, axis=1) ^ _LABEL_MASK
                scores[tied] = (scores[tied] + self._ordered_pairs(flipped)) / 2
        return scores

    def _ordered_pairs(self, keys: SortKeys) -> NDArray[np.float64]:
        """Counts the negatives before each positive, eight studies to a byte."""
        positives, negatives = np.packbits(keys.astype(np.uint8) & self._masks, axis=-1)
        so_far = np.bitwise_count(negatives).astype(self._count_type)
        np.cumsum(so_far, axis=-1, out=so_far)
        so_far *= np.bitwise_count(positives)
        so_far -= _later_in_byte().take(positives.astype(np.uint16) << 8 | negatives)
        return np.asarray((so_far.sum(axis=-1, dtype=self._count_type) * self._per_pair).sum(axis=0))


@cache
def _later_in_byte() -> NDArray[np.uint8]:
    """Returns a lookup table for counting positive-negative pairs within one byte.

    For a byte of positives and a byte of negatives, it gives the pairs whose negative comes second.
    """
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    return np.asarray(bits @ np.triu(np.ones((8, 8), np.uint8), 1) @ bits.T).ravel()
