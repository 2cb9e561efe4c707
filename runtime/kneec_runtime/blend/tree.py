"""Evaluates a blend tree, in float64."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.blend.reducers import Reducer, Scores, reducer
from kneec_runtime.plan import ROOT, Blend

FamilyPredictions = Mapping[str, NDArray[np.floating[Any]]]


def blend_members(blends: tuple[Blend, ...], families: FamilyPredictions) -> Scores:
    """Blends each family's [member, study, finding] predictions into [study, finding] scores.

    A source may be NaN for a finding in which it has no weight. A finding without any weight comes out NaN.
    """
    results: dict[str, Scores] = {}
    for blend in blends:
        outer = reducer(blend.reducer)
        total: Scores = np.zeros(())
        for term in blend.terms:
            if term.source in results:
                source = outer.transform(results[term.source])
            elif blend.fold_reducer:
                inner = reducer(blend.fold_reducer)
                source = outer.transform(inner.restore(_mean(inner, families[term.source])))
            else:
                source = _mean(outer, families[term.source])
            total = total + np.where(term.weights, source, 0) * term.weights
        # Rounding can make the weights sum to slightly more than 1.
        results[blend.name] = np.minimum(outer.restore(np.where(blend.covers, total, np.nan)), 1.0)
    return results[ROOT]


def blend_held_out(blends: tuple[Blend, ...], families: FamilyPredictions) -> Scores:
    """Blends the families' [study, finding] OOF tables. Each is one source, so `fold_reducer` is ignored."""
    flat = tuple(blend.model_copy(update={"fold_reducer": None}) for blend in blends)
    return blend_members(flat, families)


def _mean(method: Reducer, members: NDArray[np.floating[Any]]) -> Scores:
    if members.ndim == 2:  # an OOF table, which stands for the whole family
        return method.transform(np.asarray(members, np.float64))
    mean: Scores = np.mean([method.transform(member.astype(np.float64)) for member in members], axis=0)
    return mean
