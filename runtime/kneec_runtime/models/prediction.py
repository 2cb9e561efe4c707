"""What a lane makes of one study. Free of torch, so that it can cross to a process that has none."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Prediction:
    probabilities: dict[str, NDArray[np.float32]]
    """By member, in the order of `Plan.findings_of` its family."""
    windows: dict[str, int]
    """By member, counted on the tensor that its head was given, in the unit of `Family.windows`."""
    seconds: dict[str, float]
    """By family. Work that families share is charged to the first of them."""
    steps: tuple[str, ...] = ()
    """The member of each learned step that ran."""
    blank: tuple[str, ...] = ()
    """The groups for which such a step made no image."""
    by_count: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """For each member of a family with `window_counts`, its probabilities as [count, finding]."""
