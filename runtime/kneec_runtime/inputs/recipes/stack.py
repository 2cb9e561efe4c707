"""The `stack` recipe: picks five series by the series table, and normalises each before cropping it."""

from statistics import median

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.area import resize_area
from kneec_runtime.inputs.frames import percentiles
from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.slices import Slice
from kneec_runtime.inputs.study import Series, Study
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan import StackInput

_FLUID = (True, False, True, False, None)
_DEFAULT_SPACING_MM = 0.5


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
    """Fills one slot's block with its slices, and returns whether any of them could be decoded."""
    frames = {file: frame for file in dict.fromkeys(picks) if (frame := file.frame())}
    if not frames:
        return False
    low, high = percentiles([frames[file] for file in picks if file in frames], (2, 98))
    for file, frame in frames.items():
        rows, columns = frame.shape
        side = max(min(round(settings.crop_mm / _spacing(file, series)), rows, columns), 1)
        crop = frame.cropped((rows - side) // 2, (columns - side) // 2, side)
        places = [place for place, pick in enumerate(picks) if pick is file]
        block[places] = resize_area(crop.windowed(low, high - low + 1e-6), settings.size)
    return True


def _spacing(file: Slice, series: Series) -> float:
    def stated(header: Header) -> float:
        return _DEFAULT_SPACING_MM if header.spacing is None else header.spacing

    spacing = stated(file.header)
    if spacing <= 0:
        spacing = median(stated(header) for header in series.headers() if header.complete)
    return max(spacing, 1e-3)
