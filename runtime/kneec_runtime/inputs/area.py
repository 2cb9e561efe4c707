"""OpenCV's INTER_AREA followed by the floor: in float32, with the results of float64."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.frames import Image

_ROUNDING = 2e-4
"""In grey levels: more than float32 errs by, and so little that few pixels lie this near a step."""
_WINDOW_SHORTFALL = 2e-9
"""The share by which the 1e-6 in a window's width lowers every value that is not saturated."""
_ROWS_AT_ONCE = 112
"""Few enough that the input rows which they need stay in a core's cache."""


def resize_area(image: Image, size: int) -> NDArray[np.uint8]:
    """Resizes a square image of values in [0, 255]."""
    side = len(image)
    if side < size or side % size == 0:
        return _floor_after_opencv(side, size)(_opencv(image, size, size))
    # OpenCV shrinks by a fraction with scalar code. Its weights on whole rows take under half the time.
    lines, weights, floor = _taps(side, size)
    transposed = _shrink_rows(cv2.transpose(_shrink_rows(image, lines, weights)), lines, weights)
    return np.asarray(cv2.transpose(floor(transposed)), np.uint8)


def _shrink_rows(image: NDArray[Any], lines: NDArray[np.intp], weights: Image) -> Image:
    """Each output row is the weighted sum of its input rows."""
    shrunk = np.empty((len(lines), image.shape[1]), np.float32)
    for start in range(0, len(lines), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        np.matmul(weights[rows, None], image.take(lines[rows], axis=0), out=shrunk[rows, None])
    return shrunk


class _ExactFloor:
    """Saturated and flat regions lie exactly on a step, and are too large to leave to rounding errors.

    In float64 they fall to one side or the other by each pixel's `gain`: the sum of OpenCV's weights for it.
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
    """For each output line, the input lines that it covers and their weights."""
    matrix = _opencv(np.eye(side, dtype=np.float32), size, side)
    count = np.count_nonzero(matrix, axis=1).max()
    lines = np.minimum((matrix > 0).argmax(axis=1), side - count)[:, None] + np.arange(count)
    weights = np.take_along_axis(matrix, lines, axis=1)
    gain = weights.sum(axis=1, dtype=np.float64)
    return lines, weights, _ExactFloor(np.outer(gain, gain))
