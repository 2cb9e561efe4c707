"""What a recipe makes of a study."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Volume:
    pixels: NDArray[np.uint8]
    """[slices, size, size]: the input's slots, one after another."""
    present: tuple[bool, ...]
    """For each slot, whether it holds an image. An absent slot is zeros."""
