"""Draws a contact sheet of the model inputs for one study, for `kneec preview`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.arrays import Arrays, describe_array, total_bytes
from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan import Group

Strip = NDArray[np.uint8]

_TILE = 112
_GAP = 2
_TILES_A_ROW = 15
_WIDTH = _TILES_A_ROW * (_TILE + _GAP) + _GAP
_BACKGROUND = 40
_MAX_IMAGES = 6 * _TILES_A_ROW
"""The limit on the images drawn for one array. A longer array is sampled evenly."""
_MIN_SIDE = 16


def write_preview(
    study: StudyRef,
    groups: Sequence[Group],
    path: Path,
    apply_step: Callable[[Group, Arrays], Arrays] | None = None,
) -> None:
    """Writes a PNG of every group's images. A group must be listed after the one that it is computed from."""
    with StudyReader([group for group in groups if not group.step]) as reader:
        reading = reader.read(study)
    notes = [reading.failed or reading.degraded, *(f"damaged: {file}" for file in reading.damaged[:8])]
    strips = [_caption(f"study {study.uid}", 0.7), *(_caption(note, 0.45) for note in notes if note)]
    made = dict(reading.volumes)
    for group in groups:
        if group.origin and apply_step and not reading.failed:
            made[group.name] = apply_step(group, made[group.origin.name])
        if group.name in made:
            strips += (_volume_strips if group.input.slot_sizes else _array_strips)(group, made[group.name])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.vstack(strips))[1].tobytes())


def _array_strips(group: Group, arrays: Arrays) -> Iterator[Strip]:
    """Draws each array that holds images, and prints the first values of the others."""
    yield _caption(f"{group.name}: {group.input.label}, {total_bytes(arrays) / 1e6:.3g} MB", 0.7)
    for name, array in arrays.items():
        title = f"{name}: {describe_array(array)}"
        if (images := _images_in(array)) is None:
            yield _caption(
                f"{title} = {' '.join(f'{value:.4g}' for value in array.flat[:24].tolist())}", 0.45
            )
            continue
        shown = images[np.linspace(0, len(images) - 1, min(len(images), _MAX_IMAGES)).round().astype(int)]
        values = (np.abs(shown) if shown.dtype.kind == "c" else shown).astype(np.float32)
        finite = values[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        broken = ", with NaN or infinity" if finite.size < values.size else ""
        yield _caption(
            f"{title}; {len(shown)} of {len(images)} images, from {low:g} to {high:g}{broken}", 0.45
        )
        levels = np.nan_to_num((values - low) * (255 / ((high - low) or 1))).clip(0, 255).astype(np.uint8)
        for start in range(0, len(levels), _TILES_A_ROW):
            yield _tiles(levels[start : start + _TILES_A_ROW])


def _images_in(array: NDArray[Any]) -> NDArray[Any] | None:
    """Reshapes an array to [images, height, width], with one image per channel.

    Returns None for non-images.
    """
    if array.ndim >= 3 and array.shape[-1] < _MIN_SIDE:
        array = np.moveaxis(array, -1, -3)  # The channels were last.
    if array.ndim < 2 or min(array.shape[-2:]) < _MIN_SIDE or not array.size:
        return None
    return array.reshape(-1, *array.shape[-2:])


def _volume_strips(group: Group, arrays: Arrays) -> Iterator[Strip]:
    settings, volume = group.input, Volume.of(arrays)
    yield _caption(f"{group.name}: {settings.label}, {len(volume.pixels)} slices of {settings.size} px", 0.7)
    first = 0
    for slot, count in enumerate(settings.slot_sizes):
        plane = f", {settings.planes[slot]}" if settings.planes else ""
        state = "" if volume.present[slot] else ", absent"
        yield _caption(f"slot {slot}{plane}, slices {first} to {first + count - 1}{state}", 0.45)
        if volume.present[slot]:
            for start in range(0, count, _TILES_A_ROW):
                yield _tiles(volume.pixels[first : first + count][start : start + _TILES_A_ROW])
        first += count


def _tiles(images: NDArray[np.uint8]) -> Strip:
    strip = np.full((_TILE + _GAP, _WIDTH), _BACKGROUND, np.uint8)
    for place, image in enumerate(images):
        left = _GAP + place * (_TILE + _GAP)
        strip[:_TILE, left : left + _TILE] = cv2.resize(image, (_TILE, _TILE), interpolation=cv2.INTER_AREA)
    return strip


def _caption(text: str, scale: float) -> Strip:
    height = round(50 * scale)
    strip = np.full((height, _WIDTH), _BACKGROUND, np.uint8)
    printable = text.encode("ascii", "replace").decode()
    cv2.putText(strip, printable, (4, height - 7), cv2.FONT_HERSHEY_SIMPLEX, scale, (255,), 1, cv2.LINE_AA)
    return strip
