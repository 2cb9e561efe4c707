"""Writes phantoms: synthetic DICOM studies in the competition's layout, for runs without real data."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from kneec_runtime.local.phantom_headers import draw_study, headers
from kneec_runtime.local.phantom_pixels import draw_knee, render
from kneec_runtime.local.phantom_protocol import PhantomSeries, draw_scans
from kneec_runtime.plan import Competition

_PREVALENCE = 0.4
_REPORT = 'Synthetic study.\nFindings: drawn at random, "not" read from any image.'


def write_phantoms(
    root: Path,
    competition: Competition,
    count: int,
    *,
    seed: int = 0,
    split: Literal["test", "train"] = "test",
    scale: float = 1.0,
    plant: bool = False,
) -> dict[str, tuple[int, ...]]:
    """Writes `count` synthetic studies and their tables under `root`, and returns each study's labels.

    A `scale` below 1 shrinks the frames by that factor and the slice counts by its square root, keeping the
    field of view. With `plant`, every slice shows a texture for each positive finding, so that a model can
    learn the labels. Without it, the labels are unrelated to the images.
    """
    files = competition.test if split == "test" else competition.train
    labels: dict[str, tuple[int, ...]] = {}
    scans: dict[str, list[PhantomSeries]] = {}
    for index in range(count):
        rng = np.random.default_rng([seed, split == "train", index])
        findings = tuple(int(draw < _PREVALENCE) for draw in rng.random(len(competition.findings)))
        uid, scans[uid] = _write_study(root / files.images, rng, scale, findings if plant else None)
        labels[uid] = findings

    _write_series_table(root / files.series, competition, scans)
    study, names = competition.columns.study, competition.findings
    if split == "train":
        rows = ([uid, _REPORT, *findings] for uid, findings in labels.items())
        _write_table(root / files.studies, [study, "Report", *names], rows)
    else:
        _write_table(root / files.studies, [study], ([uid] for uid in labels))
    sample = root / competition.sample_submission
    if split == "test" or not sample.exists():
        listed = labels if split == "test" else {}
        _write_table(sample, [study, *names], ([uid, *[0.5] * len(names)] for uid in listed))
    return labels


def _write_study(
    images: Path, rng: np.random.Generator, scale: float, marks: Sequence[int] | None
) -> tuple[str, list[PhantomSeries]]:
    study = draw_study(rng)
    knee = draw_knee(rng, study.right)
    scans = draw_scans(rng, scale, marked=marks is not None)
    for scan in scans:
        folder = images / study.uid / scan.uid
        folder.mkdir(parents=True, exist_ok=True)
        slices = zip(headers(rng, study, scan), render(rng, knee, scan, marks), strict=True)
        for (uid, header), pixels in slices:
            (folder / f"{uid}.dcm").write_bytes(header + pixels.tobytes())
    return study.uid, scans


def _write_series_table(path: Path, competition: Competition, scans: dict[str, list[PhantomSeries]]) -> None:
    columns = competition.columns
    rows = (
        [uid, scan.uid, int(scan.fat_suppressed), int(scan.fat_suppressed), scan.plane.title()]
        for uid, series in scans.items()
        for scan in series
    )
    _write_table(
        path, [columns.study, columns.series, columns.fluid, columns.fat_suppressed, columns.plane], rows
    )


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
