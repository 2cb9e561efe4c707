"""A fast equivalent of `cv2.resize` with INTER_AREA in float64, followed by rounding down to uint8."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.frames import Image

_ROUNDING = 2e-4
"""A margin in grey levels that exceeds float32's rounding error, but affects very few pixels."""
_WINDOW_SHORTFALL = 2e-9
"""The fraction by which unsaturated values fall short, because 1e-6 is added to the intensity range."""
_ROWS_AT_ONCE = 112
"""The output rows computed in one step. It is small enough for their input rows to stay in the CPU cache."""


def resize_area(image: Image, size: int) -> NDArray[np.uint8]:
    """Resizes a square image with values in [0, 255] to `size` × `size`, and rounds it down to uint8."""
    side = len(image)
    if side < size or side % size == 0:
        return _floor_after_opencv(side, size)(_opencv(image, size, size))
    # OpenCV uses scalar code for a non-integer ratio. Applying its weights to whole rows is twice as fast.
    lines, weights, floor = _taps(side, size)
    transposed = _shrink_rows(cv2.transpose(_shrink_rows(image, lines, weights)), lines, weights)
    return np.asarray(cv2.transpose(floor(transposed)), np.uint8)


def _shrink_rows(image: NDArray[Any], lines: NDArray[np.intp], weights: Image) -> Image:
    """Shrinks an image vertically, making each output row a weighted sum of input rows."""
    shrunk = np.empty((len(lines), image.shape[1]), np.float32)
    for start in range(0, len(lines), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        inputs = image.take(lines[rows], axis=0)
        row_weights, outputs = weights[rows, None], shrunk[rows, None]
        np.matmul(row_weights, inputs, out=outputs)
    return shrunk


class _ExactFloor:
    """Rounds float32 pixels down to the same integers that a float64 calculation would give.

    Flat and saturated regions fall exactly on an integer, so rounding error would decide whole regions. In
    float64, the result depends on each pixel's `gain`, which is the sum of OpenCV's weights for it.
    """

    def __init__(self, gain: NDArray[np.float64]) -> None:
        self._keeps_white = gain >= 1
        self._nudge = np.where(gain > 1 + _WINDOW_SHORTFALL, np.float32(_ROUNDING), np.float32(-_ROUNDING))

    def __call__(self, image: Image) -> NDArray[np.uint8]:
        white = (image > 255 - _ROUNDING) & self._keeps_white
        image += self._nudge
        levels = image.astype(np.uint8)
        levels |= white.view(np.uint8)  # 254 or 255 becomes 255.
        return levels


def _opencv(image: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=16)
def _floor_after_opencv(side: int, size: int) -> _ExactFloor:
    return _ExactFloor(_opencv(np.ones((side, side)), size, size))


@lru_cache(maxsize=16)
def _taps(side: int, size: int) -> tuple[NDArray[np.intp], Image, _ExactFloor]:
    """Returns each output row's input rows and weights, with the rounding function for those weights."""
    matrix = _opencv(np.eye(side, dtype=np.float32), size, side)
    count = np.count_nonzero(matrix, axis=1).max()
    lines = np.minimum((matrix > 0).argmax(axis=1), side - count)[:, None] + np.arange(count)
    weights = np.take_along_axis(matrix, lines, axis=1)
    gain = weights.sum(axis=1, dtype=np.float64)
    return lines, weights, _ExactFloor(np.outer(gain, gain))
