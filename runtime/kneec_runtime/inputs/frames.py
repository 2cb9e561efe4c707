"""Decoded frames, kept as stored integers so that percentiles can be computed from histograms."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.integer[Any]]
Image = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class StoredPixels:
    """A frame's integer pixel values as stored in its file, with their cached histogram."""

    array: Integers

    @cached_property
    def histogram(self) -> tuple[Integers, Integers]:
        """The distinct pixel values in ascending order, and the number of pixels that have each."""
        if self.array.itemsize != 2:
            return np.unique(self.array, return_counts=True)
        low, high = map(int, cv2.minMaxLoc(self.array)[:2])
        # OpenCV counts only unsigned words. It is several times faster than `bincount`.
        low = min(low, 0)
        words = (self.array - low if low else self.array).view(np.uint16)
        counts = cv2.calcHist([words], [0], None, [high - low + 1], [0, high - low + 1]).ravel()
        levels = np.flatnonzero(counts > 0)
        return levels + low, counts[levels].astype(np.int64)


@dataclass(frozen=True)
class Frame:
    """A greyscale image whose values are `stored * slope + intercept`. The slope is never zero."""

    stored: StoredPixels
    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def filled(cls, shape: tuple[int, ...], value: float = 0.0) -> "Frame":
        return cls(StoredPixels(np.zeros(shape, np.uint16)), intercept=value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.array.shape

    def values(self) -> Image:
        return (self.stored.array * self.slope + self.intercept).astype(np.float32)

    def inverted(self) -> "Frame":
        """Returns the frame with each value subtracted from the maximum, as MONOCHROME1 requires."""
        top = float(self.stored.histogram[0][-1 if self.slope > 0 else 0])
        return Frame(self.stored, -self.slope, top * self.slope)

    def cropped(self, top: int, left: int, side: int) -> "Frame":
        part = self.stored.array[top : top + side, left : left + side]
        return Frame(StoredPixels(part), self.slope, self.intercept)

    def windowed(self, low: float, width: float) -> Image:
        """Maps the intensity range from `low` to `low + width` onto [0, 255], clipping values outside it."""
        image = self.stored.array.astype(np.float32)
        # Subtracting first keeps a pixel at `low` exactly zero, however narrow the window.
        image -= np.float32((low - self.intercept) / self.slope)
        image *= np.float32(255 * self.slope / width)
        return np.clip(image, 0, 255, out=image)


def percentiles(frames: Sequence[Frame], percents: Sequence[float]) -> list[float]:
    """Computes `numpy.percentile` over the pixels of all the frames. A repeated frame counts each time."""
    repeats = Counter(frames)
    values = np.concatenate([frame.stored.histogram[0] * frame.slope + frame.intercept for frame in repeats])
    counts = np.concatenate([frame.stored.histogram[1] * times for frame, times in repeats.items()])
    order = np.argsort(values, kind="stable")
    at_most = np.cumsum(counts[order])

    def percentile(percent: float) -> float:
        rank = (int(at_most[-1]) - 1) * percent / 100
        below, above = values[order[np.searchsorted(at_most, [math.floor(rank), math.ceil(rank)], "right")]]
        return float(below + (above - below) * (rank % 1))

    return [percentile(percent) for percent in percents]
