"""The `slots` recipe: picks a series for each slot by its DICOM header, and mirrors right knees."""

import math
import re
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.contrast import is_fat_suppressed, is_fluid
from kneec_runtime.inputs.frames import Frame, percentiles
from kneec_runtime.inputs.side import is_right_knee
from kneec_runtime.inputs.slices import Slice
from kneec_runtime.inputs.study import Series, Study
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan import Slot, SlotsInput


def read(study: Study, settings: SlotsInput) -> Volume:
    right = is_right_knee(study, by_corner="side" in settings.older_rules)
    chosen = [_choose(study, slot, "fallback" in settings.older_rules) for slot in settings.slots]
    study.prefetch_headers(filter(None, chosen))
    order = _older_order if "order" in settings.older_rules else _order
    picks = []
    for series in chosen:
        picks.append(_pick(order(series), settings) if series else [])
        study.prefetch_pixels(picks[-1])

    pixels = np.zeros((len(chosen), settings.slices, settings.size, settings.size), np.uint8)
    present = []
    for block, plane, series, files in zip(pixels, settings.planes, chosen, picks, strict=True):
        frames = _frames(files, settings)
        if series and frames:
            _fill(block, _crop(frames, series.probe.spacing, settings.crop_mm), plane if right else None)
        present.append(bool(frames))
    return Volume(pixels.reshape(-1, settings.size, settings.size), tuple(present))


def _choose(study: Study, slot: Slot, fallback: bool) -> Series | None:
    in_plane = [series for series in study.series if series.plane == slot.plane]
    for series in in_plane:
        if not series.probe.complete:
            series.headers()  # This series might have filled the slot, so record it as unreadable.
    readable = [series for series in in_plane if series.probe.complete]
    fitting = [
        series
        for series in readable
        if slot.fluid in (None, is_fluid(series.probe))
        and slot.fat_suppressed in (None, is_fat_suppressed(series.probe))
    ]
    if not fitting and fallback and slot.fluid is False:
        fitting = [series for series in readable if not is_fat_suppressed(series.probe)]
    return max(fitting, key=lambda series: len(series.slices), default=None)


def _order(series: Series) -> list[Slice]:
    placed = all(header.depth is not None for header in series.headers())
    return series.ordered() if placed else list(series.slices)


def _older_order(series: Series) -> list[Slice]:
    """Sorts slices by the coordinate that varies most.

    For a sagittal series, this reverses the usual order.
    """

    def number(file: Slice) -> float:
        return math.inf if (value := file.header.number("InstanceNumber")) is None else value

    def natural(file: Slice) -> list[int | str]:
        return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", file.name)]

    files, enough = series.slices, max(int(0.8 * len(series.slices)), 2)
    positions = [header.position for header in series.headers() if header.position]
    if len(positions) >= enough:
        axis = int(np.ptp(positions, axis=0).argmax())
        middle = (median(position[axis] for position in positions),) * 3
        return sorted(files, key=lambda file: ((file.header.position or middle)[axis], number(file)))
    numbered = sum(number(file) < math.inf for file in files) >= enough
    return sorted(sorted(files, key=natural), key=number) if numbered else sorted(files, key=natural)


def _pick(files: list[Slice], settings: SlotsInput) -> list[Slice]:
    low, high = (int(share * (len(files) - 1)) for share in settings.span)
    indices = (
        sorted(set(np.linspace(low, high, settings.slices).astype(int))) if high > low else [len(files) // 2]
    )
    return [files[index] for index in indices + indices[-1:] * (settings.slices - len(indices))]


def _frames(picks: list[Slice], settings: SlotsInput) -> list[Frame]:
    """Returns one frame for each picked slice, all of the same shape, or none if nothing could be decoded."""
    found = [_rescaled(file) for file in picks]
    if "undecodable" in settings.older_rules:
        frames = [frame or Frame.filled((settings.size, settings.size)) for frame in found]
        for file, frame in zip(picks, frames, strict=True):
            if not found[0] and frame.shape != frames[0].shape:
                file.count_as_lost()  # It becomes zeros only because the first pick is damaged.
    else:
        good = {place: frame for place, frame in enumerate(found) if frame}
        frames = [good[min(good, key=lambda near: abs(near - place))] for place in range(len(found)) if good]
    return [frame if frame.shape == frames[0].shape else Frame.filled(frames[0].shape) for frame in frames]


def _rescaled(file: Slice) -> Frame | None:
    slope, intercept = file.header.number("RescaleSlope"), file.header.number("RescaleIntercept")
    return Frame(stored, slope or 1.0, intercept or 0.0) if (stored := file.stored()) else None


def _crop(frames: list[Frame], spacing: float | None, crop_mm: float | None) -> list[Frame]:
    rows, columns = frames[0].shape
    side = round(min(crop_mm / spacing, rows)) if crop_mm and spacing and spacing > 0 else 0
    if not 16 < side < min(rows, columns):
        return frames
    half = side // 2
    crops = {frame: frame.cropped(rows // 2 - half, columns // 2 - half, 2 * half) for frame in frames}
    return [crops[frame] for frame in frames]


def _fill(block: NDArray[np.uint8], frames: list[Frame], mirrored_plane: str | None) -> None:
    low, high = percentiles(frames, (1, 99))
    images = {}
    for frame in set(frames):
        resized = cv2.resize(frame.windowed(low, max(high - low, 1e-6)), block.shape[1:])
        image = cv2.convertScaleAbs(resized)  # Rounds to uint8.
        images[frame] = cv2.flip(image, 1) if mirrored_plane in ("coronal", "axial") else image
    np.stack([images[frame] for frame in frames][:: -1 if mirrored_plane == "sagittal" else 1], out=block)
