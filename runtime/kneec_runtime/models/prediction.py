"""A lane's prediction for one study. This module avoids torch, so that the main process can import it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Prediction:
    """Every member's probabilities for one study, with the time that each family took."""

    probabilities: dict[str, NDArray[np.float32]]
    """Each member's probabilities, in the order of its family's findings."""
    windows: dict[str, int]
    """The window count that each member's head actually received, in the unit of `Family.windows`."""
    seconds: dict[str, float]
    """The time that each family took. Work that families share is charged to the first of them."""
    steps: tuple[str, ...] = ()
    """The member names of the learned steps that ran."""
    blank: tuple[str, ...] = ()
    """The groups for which a learned step produced no image."""
    by_count: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """For each member of a family with `window_counts`, its probabilities as [count, finding]."""
