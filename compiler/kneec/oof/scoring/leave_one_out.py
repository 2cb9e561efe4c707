"""Blends an ensemble again without each of its families, at a cost that hardly grows with their number."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from kneec.spec.blends import normalised
from kneec_runtime.blend import Scores, reducer
from kneec_runtime.plan import ROOT, Blend

FindingMask = NDArray[np.bool_]
"""For each finding, whether a blend still has a source."""
_Term = tuple[Scores, Sequence[float]]
"""A transformed source and its weight in each finding."""

_RUN = 8  # so few terms are added up one by one, exactly as the kernel does it


class LeaveOneOut:
    """Computes an ensemble's blended predictions, and then quickly recomputes them without any one family."""

    def __init__(self, blends: Sequence[Blend], families: Mapping[str, Scores]) -> None:
        self._blends = {}
        # A specialist has no weight in the findings that it lacks, so any number can fill them.
        sources = {name: np.nan_to_num(values, nan=0.5) for name, values in families.items()}
        for blend in blends:
            self._blends[blend.name] = cached = _CachedBlend(blend, sources)
            sources[blend.name] = cached.scores
        self.scores = sources[ROOT]
        self._findings = self.scores.shape[1]

    def without(self, family: str) -> tuple[Scores, FindingMask]:
        """Returns the predictions without this family, and a mask of the findings that have another source.

        The other sources of its blend take over its weight. Findings with no other source are unchanged.
        """
        changed = {family: (np.zeros_like(self.scores), np.zeros(self._findings, bool))}
        for name, blend in self._blends.items():
            if not blend.positions.keys().isdisjoint(changed):
                changed[name] = blend.with_sources(changed)
        return changed[ROOT]


class _CachedBlend:
    """One blend that caches partial sums of its terms, so that replacing one term recomputes only a few."""

    def __init__(self, blend: Blend, sources: Mapping[str, Scores]) -> None:
        self.positions = {term.source: position for position, term in enumerate(blend.terms)}
        self._reducer = reducer(blend.reducer)
        self._terms: list[_Term] = [
            (self._reducer.transform(sources[t.source]), t.weights) for t in blend.terms
        ]
        self._merged = lru_cache(32)(self._merge)
        self.scores = self._blended(self._terms)

    def with_sources(self, changed: Mapping[str, tuple[Scores, FindingMask]]) -> tuple[Scores, FindingMask]:
        """The blend with these sources replaced, and dropped from the findings that they no longer serve."""
        replaced: dict[int, _Term] = {}
        is_affected = np.zeros(self.scores.shape[1], bool)
        for name in self.positions.keys() & changed.keys():
            (scores, served), (old, weights) = changed[name], self._terms[self.positions[name]]
            new = self._reducer.transform(scores) if served.any() else old
            replaced[self.positions[name]] = (new, np.where(served, weights, 0).tolist())
            is_affected |= np.array(weights) > 0
        terms = list(self._runs(0, len(self._terms), replaced))
        shared_out = cache(lambda weights: normalised({str(i): weight for i, weight in enumerate(weights)}))
        columns = [shared_out(weights) for weights in zip(*(weights for _, weights in terms), strict=True)]
        served = np.array(list(map(bool, columns)))
        terms = [(source, [c.get(str(i), 0.0) for c in columns]) for i, (source, _) in enumerate(terms)]
        if not served.any():
            return self.scores, served
        return np.where(served & is_affected, self._blended(terms), self.scores), served

    def _runs(self, start: int, stop: int, replaced: Mapping[int, _Term]) -> Iterator[_Term]:
        if not _any_between(replaced, start, stop):
            yield self._merged(start, stop)
        elif stop - start <= _RUN:
            yield from (replaced.get(position, self._terms[position]) for position in range(start, stop))
        else:
            middle = (start + stop) // 2
            yield from self._runs(start, middle, replaced)
            yield from self._runs(middle, stop, replaced)

    def _merge(self, start: int, stop: int) -> _Term:
        """Merges a range of terms into one equivalent term."""
        weights = np.sum([weights for _, weights in self._terms[start:stop]], axis=0)
        return _weighted_sum(self._terms[start:stop]) / np.where(weights > 0, weights, 1), weights.tolist()

    def _blended(self, terms: Sequence[_Term]) -> Scores:
        with np.errstate(all="ignore"):  # a finding without a source has a mean of zero, and is not used
            return np.minimum(self._reducer.restore(_weighted_sum(terms)), 1.0)


def _any_between(positions: Collection[int], start: int, stop: int) -> bool:
    return any(start <= position < stop for position in positions)


def _weighted_sum(terms: Sequence[_Term]) -> Scores:
    total = np.zeros_like(terms[0][0])
    for source, weights in terms:
        total += source * weights
    return total
