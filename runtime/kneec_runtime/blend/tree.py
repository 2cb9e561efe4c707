"""Evaluates a blend tree, in float64."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.blend.reducers import Reducer, Scores, reducer
from kneec_runtime.plan import ROOT, Blend

Predictions = Mapping[str, NDArray[np.floating[Any]]]


def blend_members(blends: tuple[Blend, ...], families: Predictions) -> Scores:
    """Blends each family's [member, study, finding] predictions into [study, finding].

    A source may be NaN in the findings where it has no weight. The result is NaN where none has any.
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
        # Weights that add up to one can do so a rounding error too high.
        results[blend.name] = np.minimum(outer.restore(np.where(blend.covers, total, np.nan)), 1.0)
    return results[ROOT]


def blend_held_out(blends: tuple[Blend, ...], families: Predictions) -> Scores:
    """Blends each family's [study, finding] OOF table: one source, whatever `fold_reducer` says."""
    flat = tuple(blend.model_copy(update={"fold_reducer": None}) for blend in blends)
    return blend_members(flat, families)


def _mean(method: Reducer, members: NDArray[np.floating[Any]]) -> Scores:
    if members.ndim == 2:  # an OOF table, which stands for the whole family
        return method.transform(np.asarray(members, np.float64))
    mean: Scores = np.mean([method.transform(member.astype(np.float64)) for member in members], axis=0)
    return mean
