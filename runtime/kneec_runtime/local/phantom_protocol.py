"""Chooses the series of a synthetic study at random, following the training set's published statistics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.plan import Plane

Vector = NDArray[np.float64]

# Each row has a plane, whether fat is suppressed, and the fraction of studies with such a series.
_KINDS: tuple[tuple[Plane, bool, float], ...] = (
    ("axial", True, 1.0),
    ("sagittal", False, 0.97),
    ("coronal", True, 0.96),
    ("sagittal", True, 0.94),
    ("coronal", False, 0.77),
    ("axial", False, 0.19),
)
_WIDTHS = (256, 320, 384, 448, 512, 512, 512, 560, 640, 640, 704, 768, 960)
# The patient's directions along a row and down a column: x is left, y back and z up.
_AXES: dict[Plane, tuple[tuple[int, int, int], tuple[int, int, int]]] = {
    "sagittal": ((0, 1, 0), (0, 0, -1)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "axial": ((1, 0, 0), (0, 1, 0)),
}
_DEPTH_MM = 110
_MARKED_MIN_PIXELS = 128


@dataclass(frozen=True)
class PhantomSeries:
    """The acquisition settings and geometry of one synthetic series."""

    uid: str
    plane: Plane
    fat_suppressed: bool
    t1: bool
    slices: int
    rows: int
    columns: int
    spacing: float
    across: Vector
    down: Vector
    signed: bool
    slope: float | None

    @property
    def gap(self) -> float:
        return _DEPTH_MM / self.slices

    @property
    def normal(self) -> Vector:
        return np.cross(self.across, self.down)

    def corners(self) -> Vector:
        """Returns the position of each slice's first pixel, in millimetres from the centre of the knee."""
        depths = (np.arange(self.slices) - (self.slices - 1) / 2) * self.gap
        half_frame = (self.across * self.columns + self.down * self.rows) * self.spacing / 2
        return depths[:, None] * self.normal - half_frame


def draw_uid(rng: np.random.Generator) -> str:
    """Returns a random DICOM UID under the root 2.25, which is reserved for random identifiers."""
    return "2.25." + "".join(map(str, rng.integers(10**17, 10**18, 2)))


def draw_scans(rng: np.random.Generator, scale: float, marked: bool) -> list[PhantomSeries]:
    """Chooses the series of one study. `marked` makes them large enough to show the findings' textures."""
    kinds = [(plane, flag) for plane, flag, share in _KINDS if rng.random() < share]
    kinds += [(plane, True) for plane in _AXES if plane not in dict(kinds)]
    if rng.random() < 0.44:
        kinds += [kinds[index] for index in rng.integers(len(kinds), size=min(rng.geometric(0.65), 8))]
    shuffled = [kinds[index] for index in rng.permutation(len(kinds))]
    return [_draw_scan(rng, plane, flag, scale, marked) for plane, flag in shuffled]


def _draw_scan(
    rng: np.random.Generator, plane: Plane, flag: bool, scale: float, marked: bool
) -> PhantomSeries:
    slices = rng.uniform(96, 320) if rng.random() < 0.02 else max(rng.lognormal(np.log(30), 0.2), 11)
    width = float(rng.choice(_WIDTHS))
    aspect = float(rng.choice([0.8, 1.25, 2])) if rng.random() < 0.07 and width <= 640 else 1
    field_mm = float(np.clip(rng.lognormal(np.log(160), 0.12), 70, 361))
    rows = max(round(width * scale), 24)
    if marked:  # The marks need the whole crop, and enough pixels for their finest stripes.
        rows, aspect, field_mm = max(rows, _MARKED_MIN_PIXELS), max(aspect, 1), rng.uniform(150, 175)
    across, down = np.array(_AXES[plane], dtype=np.float64)
    tilt = np.radians(rng.uniform(30, 45) if rng.random() < 0.05 else rng.normal(0, 4))
    return PhantomSeries(
        uid=draw_uid(rng),
        plane=plane,
        fat_suppressed=flag,
        t1=not flag and rng.random() < 0.6,
        slices=max(round(slices * scale**0.5), 5),
        rows=rows,
        columns=round(rows * aspect),
        spacing=round(field_mm / rows, 4),
        across=across * np.cos(tilt) + np.cross(across, down) * np.sin(tilt),
        down=down,
        signed=rng.random() < 0.26,
        slope=round(rng.uniform(1.2, 40), 4) if rng.random() < 0.3 else None,
    )
