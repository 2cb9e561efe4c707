"""One file a reducer: `restore(weighted mean of transform(source))`, on [study, finding] arrays."""

import importlib
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]


class Reducer(Protocol):
    def transform(self, scores: Scores) -> Scores: ...

    def restore(self, mean: Scores) -> Scores: ...


def reducer(name: str) -> Reducer:
    return cast(Reducer, importlib.import_module(f"{__name__}.{name}"))
