"""A contact sheet of what the encoders are given for one study."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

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


def write_preview(study: StudyRef, groups: Sequence[Group], path: Path) -> None:
    """Writes a PNG with every slice of every group, slot by slot."""
    with StudyReader(groups) as reader:
        reading = reader.read(study)
    notes = [reading.failed or reading.degraded, *(f"damaged: {file}" for file in reading.damaged[:8])]
    strips = [_caption(f"study {study.uid}", 0.7), *(_caption(note, 0.45) for note in notes if note)]
    for group in groups:
        strips += _group_strips(group, Volume.of(reading.volumes[group.name]))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.vstack(strips))[1].tobytes())


def _group_strips(group: Group, volume: Volume) -> Iterator[Strip]:
    settings = group.input
    yield _caption(f"{group.name}: {settings.recipe}, {len(volume.pixels)} slices of {settings.size} px", 0.7)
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
