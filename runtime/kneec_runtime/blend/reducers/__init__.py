"""The ways to average predictions, such as by rank or by logit. Each reducer is one file in this folder."""

import importlib
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]


class Reducer(Protocol):
    """Averages [study, finding] arrays as `restore(weighted mean of transform(scores))`."""

    def transform(self, scores: Scores) -> Scores: ...

    def restore(self, mean: Scores) -> Scores: ...


def reducer(name: str) -> Reducer:
    """Imports the reducer with the given name."""
    return cast(Reducer, importlib.import_module(f"{__name__}.{name}"))
