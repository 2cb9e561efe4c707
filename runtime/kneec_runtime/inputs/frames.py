"""Decoded pixels, kept as the stored integers so that percentiles need no sort and no floats."""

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
    """Integer pixels, with the histogram that every decode group shares."""

    array: Integers

    @cached_property
    def histogram(self) -> tuple[Integers, Integers]:
        """Ascending levels, and how many pixels have each."""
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
    """The image whose values are `stored · slope + intercept`. The slope is never zero."""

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
        """The frame's maximum less each value."""
        top = float(self.stored.histogram[0][-1 if self.slope > 0 else 0])
        return Frame(self.stored, -self.slope, top * self.slope)

    def cropped(self, top: int, left: int, side: int) -> "Frame":
        part = self.stored.array[top : top + side, left : left + side]
        return Frame(StoredPixels(part), self.slope, self.intercept)

    def windowed(self, low: float, width: float) -> Image:
        """`255 · clip((value − low) / width, 0, 1)`."""
        image = self.stored.array.astype(np.float32)
        # Subtracting first keeps a pixel at `low` exactly zero, however narrow the window.
        image -= np.float32((low - self.intercept) / self.slope)
        image *= np.float32(255 * self.slope / width)
        return np.clip(image, 0, 255, out=image)


def percentiles(frames: Sequence[Frame], percents: Sequence[float]) -> list[float]:
    """What `numpy.percentile` gives for all the frames' values together, a repeated frame counted again."""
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
