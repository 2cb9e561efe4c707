"""Draws the images of a synthetic study: a knee made of ellipsoids, and a texture for each finding."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from kneec_runtime.local.phantom_protocol import PhantomSeries, Vector

PhantomImage = NDArray[np.float32]

# Centre and radii in millimetres, then brightness without and with fat suppression. Later ones lie on top.
_TISSUES = (
    (0, 4, 0, 66, 68, 400, 0.85, 0.25),  # fat under the skin
    (0, 10, 0, 54, 52, 300, 0.35, 0.40),  # muscle
    (0, -30, 24, 32, 13, 36, 0.20, 1.00),  # joint fluid
    (0, 0, 0, 42, 32, 9, 0.50, 0.75),  # cartilage
    (0, -4, 85, 19, 18, 75, 0.90, 0.15),  # femur
    (-19, 4, 24, 20, 31, 22, 0.90, 0.15),  # its condyles
    (20, 4, 24, 18, 29, 21, 0.90, 0.15),
    (0, 2, -22, 39, 27, 18, 0.80, 0.18),  # tibia
    (0, -2, -85, 18, 17, 70, 0.80, 0.18),
    (33, 22, -55, 9, 9, 32, 0.75, 0.20),  # fibula
    (3, -48, 28, 20, 9, 21, 0.95, 0.12),  # patella
    (-27, 16, -1, 11, 11, 4, 0.05, 0.05),  # menisci
    (27, -12, -1, 10, 10, 4, 0.05, 0.05),
)
_COARSE_PIXELS = 72
_STRIPE_MM = 8.5
"""The period of the textures' stripes, which equals four pixels of a 64-pixel input."""
_MARKS: tuple[tuple[str, float, float], ...] = (
    *(
        (pattern, low, high)
        for low, high in ((0, 1), (0, 0.45), (0.45, 1))
        for pattern in ("rows", "columns", "checks")
    ),
    *(("checks", level, level) for level in (0.1, 0.7, 1)),
)


def draw_knee(rng: np.random.Generator, right: bool) -> Vector:
    """A random knee as rows like those of `_TISSUES`, with lumps added so that every study differs."""
    lumps = np.hstack([rng.uniform(-45, 45, (8, 3)), rng.uniform(5, 20, (8, 3)), rng.random((8, 2))])
    knee = np.vstack([_TISSUES, lumps])
    knee[:, :6] *= rng.uniform(0.8, 1.15)
    knee[:, :3] += rng.normal(0, 5, 3)
    knee[:, 3:] *= rng.uniform(0.85, 1.15, (len(knee), 5))
    knee[:, 0] *= -1 if right else 1
    return knee


def render(
    rng: np.random.Generator, knee: Vector, scan: PhantomSeries, marks: Sequence[int] | None
) -> Iterator[NDArray[np.int16]]:
    """Yields the stored pixel values of each slice of a series, in geometric order."""
    peak, floor = rng.uniform(600, 2600), -rng.uniform(0, 900) if scan.signed else 0
    # Each slice crops a different part of one noise field, which is much cheaper than generating its own.
    noise = np.abs(rng.standard_normal((scan.rows + 32, scan.columns + 32), dtype=np.float32)) * 0.04
    overlay = None if marks is None else _overlay(scan, marks)
    for coarse, (top, left) in zip(_slices(knee, scan), rng.integers(32, size=(scan.slices, 2)), strict=True):
        image = np.asarray(cv2.resize(coarse, (scan.columns, scan.rows)), np.float32)
        if overlay is not None:
            image = np.where(np.isnan(overlay), image, overlay + 0.1 * image)
        image += noise[top : top + scan.rows, left : left + scan.columns]
        yield (image * np.float32(peak) + np.float32(floor)).astype(np.int16)


def _slices(knee: Vector, scan: PhantomSeries) -> PhantomImage:
    pixels = min(_COARSE_PIXELS, scan.rows)
    steps = (np.arange(pixels)[:, None] + 0.5) / pixels * scan.spacing
    along_rows = scan.corners()[:, None] + steps * scan.columns * scan.across
    along_columns = steps * scan.rows * scan.down
    # A column runs along one axis of the patient, so the squared distance splits into two terms.
    vertical = scan.down != 0
    images = np.zeros((scan.slices, pixels, pixels), np.float32)
    for tissue in knee:
        centre, radii = tissue[:3], tissue[3:6]
        of_column = (((along_rows - centre) / radii)[..., ~vertical] ** 2).sum(-1)
        of_row = (((along_rows[0, 0] + along_columns - centre) / radii)[:, vertical] ** 2).sum(-1)
        inside = of_row.astype(np.float32)[:, None] < (1 - of_column).astype(np.float32)[:, None]
        images[inside] = tissue[6 + scan.fat_suppressed] * (0.7 if scan.t1 else 1) ** tissue[7]
    return images


def _overlay(scan: PhantomSeries, marks: Sequence[int]) -> PhantomImage:
    """Returns a grey panel with one texture for each positive finding, and NaN where the knee is visible."""
    y = (np.arange(scan.rows)[:, None] + 0.5 - scan.rows / 2) * scan.spacing
    x = (np.arange(scan.columns)[None, :] + 0.5 - scan.columns / 2) * scan.spacing
    per_row = int(np.ceil(np.sqrt(len(marks))))
    width, height = 120 / per_row, 108 / np.ceil(len(marks) / per_row)
    # The black and white bars keep the intensity percentiles the same for any set of findings.
    panel = np.where(y < -54, 0.0, np.where(y > 54, 1.0, 0.45)) + 0 * x
    for finding in np.flatnonzero(marks):
        u, v = x + 60 - (finding % per_row + 0.5) * width, y + 54 - (finding // per_row + 0.5) * height
        cell = (abs(u) < width / 2 - 1) & (abs(v) < height / 2 - 1)
        panel = np.where(cell, _texture(int(finding), u, v), panel)
    return np.where((abs(x) < 66) & (abs(y) < 66), panel, np.nan).astype(np.float32)


def _texture(finding: int, u: Vector, v: Vector) -> Vector:
    """Returns a finding's texture, which is symmetric and can be recognised without knowing its position."""
    lap, index = divmod(finding, len(_MARKS))
    pattern, low, high = _MARKS[index]
    across, down = (np.cos(2 * np.pi * mm / (_STRIPE_MM * (1 + lap))) for mm in (u, v))
    wave: Vector = {"columns": across, "rows": down, "checks": across * down}[pattern]
    return np.where(wave > 0, high, low)
