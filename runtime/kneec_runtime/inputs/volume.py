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

    def is_blank(self) -> bool:
        """Whether all pixels have one value, so that a model can learn nothing of the study from it."""
        first = self.pixels.flat[0]
        return all((image == first).all() for image in self.pixels)
