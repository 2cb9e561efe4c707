"""Recipe `stack`: five slots, chosen by the series table, each windowed over its whole frames."""

from functools import lru_cache
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.frames import Image, percentiles
from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.slices import Slice
from kneec_runtime.inputs.study import Series, Study
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan import StackInput

_FLUID = (True, False, True, False, None)
_DEFAULT_SPACING_MM = 0.5
_ROUNDING = 2e-4
"""In grey levels: more than float32 errs by, and so little that few pixels lie this near a step."""


def read(study: Study, settings: StackInput) -> Volume:
    chosen = _choose(study, settings)
    study.prefetch_headers(filter(None, chosen))
    picks = []
    for series, count in zip(chosen, settings.slices, strict=True):
        picks.append(_pick(series.ordered() if series else [], count, settings.span))
        study.prefetch_pixels(picks[-1])

    pixels = np.zeros((sum(settings.slices), settings.size, settings.size), np.uint8)
    blocks = np.split(pixels, np.cumsum(settings.slices)[:-1])
    slots = zip(blocks, chosen, picks, strict=True)
    present = [series is not None and _fill(block, series, files, settings) for block, series, files in slots]
    return Volume(pixels, tuple(present))


def _choose(study: Study, settings: StackInput) -> list[Series | None]:
    chosen: list[Series | None] = []
    for plane, fluid in zip(settings.planes, _FLUID, strict=True):
        unused = [series for series in study.series if series.plane == plane and series not in chosen]
        matching = [series for series in unused if fluid is not None and series.fluid == fluid]
        chosen.append(next(iter(matching or unused), None))
    return chosen


def _pick(files: list[Slice], count: int, span: tuple[float, float]) -> list[Slice]:
    low = int(len(files) * span[0])
    high = max(int(len(files) * span[1]) - 1, low)
    return [files[index] for index in np.linspace(low, high, count).round().astype(int)] if files else []


def _fill(block: NDArray[np.uint8], series: Series, picks: list[Slice], settings: StackInput) -> bool:
    """Writes one slot, and says whether any of its picks decoded."""
    frames = {file: frame for file in dict.fromkeys(picks) if (frame := file.frame())}
    if not frames:
        return False
    low, high = percentiles([frames[file] for file in picks if file in frames], (2, 98))
    for file, frame in frames.items():
        rows, columns = frame.shape
        side = max(min(round(settings.crop_mm / _spacing(file, series)), rows, columns), 1)
        crop = frame.cropped((rows - side) // 2, (columns - side) // 2, side)
        places = [place for place, pick in enumerate(picks) if pick is file]
        block[places] = _resize(crop.windowed(low, high - low + 1e-6), settings.size)
    return True


def _spacing(file: Slice, series: Series) -> float:
    def stated(header: Header) -> float:
        return _DEFAULT_SPACING_MM if header.spacing is None else header.spacing

    spacing = stated(file.header)
    if spacing <= 0:
        spacing = median(stated(header) for header in series.headers() if header.complete)
    return max(spacing, 1e-3)


def _resize(image: Image, size: int) -> NDArray[np.uint8]:
    """Resizes in float32 and takes the floor, settling the two kinds of tie as float64 does.

    A pixel exactly on a step goes down, because of the 1e-6 in the window's width. One that is saturated
    stays at 255 only where OpenCV's weights add up to a full one.
    """
    resized = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    saturated = (resized > 255 - _ROUNDING) & _keeps_white(len(image), size)
    resized -= np.float32(_ROUNDING)
    return resized.astype(np.uint8) + saturated


@lru_cache(maxsize=128)
def _keeps_white(side: int, size: int) -> NDArray[np.bool_]:
    return np.asarray(cv2.resize(np.ones((side, side)), (size, size), interpolation=cv2.INTER_AREA) >= 1)
