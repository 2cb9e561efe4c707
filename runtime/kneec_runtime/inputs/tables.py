"""The competition's tables: which studies there are, and the series of each. Needs no image library."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from kneec_runtime.errors import RunError
from kneec_runtime.plan import Competition, Plane
from kneec_runtime.plan.competition import Columns

_PLANES: dict[str, Plane] = {plane: plane for plane in get_args(Plane)}
_FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_BLANKS = {"", "nan", "na", "<na>", "n/a", "none", "null"}


@dataclass(frozen=True)
class SeriesRow:
    """One row of the series table. A blank flag, and a plane that is none of the three, are None."""

    uid: str
    plane: Plane | None
    fluid: bool | None
    fat_suppressed: bool | None


@dataclass(frozen=True)
class StudyRef:
    uid: str
    folder: Path
    series: tuple[SeriesRow, ...]
    """In the table's order."""


def list_studies(root: Path, competition: Competition, split: Literal["test", "train"]) -> list[StudyRef]:
    """The studies of a split, from its tables alone. Test studies come in the sample submission's order."""
    files = competition.test if split == "test" else competition.train
    uids = _study_uids(root / files.studies, competition.columns.study)
    if split == "test":
        sample = _study_uids(root / competition.sample_submission, competition.columns.study)
        _require_all_listed(sample, competition.sample_submission, uids, files.studies)
        uids = sample
    series = _series_by_study(root / files.series, competition.columns)
    return [StudyRef(uid, root / files.images / uid, tuple(series[uid].values())) for uid in uids]


def _require_all_listed(sample: list[str], sample_file: str, listed: list[str], listed_file: str) -> None:
    # A study that only the sample has is still predicted; one that it lacks would be dropped unnoticed.
    if missing := sorted(set(listed) - set(sample)):
        raise RunError(
            f"{sample_file} lacks {len(missing)} of the studies in {listed_file}, such as {missing[0]}"
        )


def _study_uids(path: Path, column: str) -> list[str]:
    rows: dict[str, str] = {}
    for place, (cell,) in _rows(path, [column]):
        uid = _folder_name(cell, place)
        if uid in rows:
            raise RunError(f"{place}: duplicate study {uid}, first seen in {rows[uid]}")
        rows[uid] = place
    if not rows:
        raise RunError(f"{path.name} lists no study")
    return list(rows)


def _series_by_study(path: Path, columns: Columns) -> dict[str, dict[str, SeriesRow]]:
    studies: dict[str, dict[str, SeriesRow]] = defaultdict(dict)
    names = [columns.study, columns.series, columns.plane, columns.fluid, columns.fat_suppressed]
    for place, (study, series, plane, fluid, fat) in _rows(path, names):
        known = studies[_folder_name(study, place)]
        if series in known:
            raise RunError(f"{place}: duplicate series {series} in study {study}")
        known[series] = SeriesRow(
            uid=_folder_name(series, place),
            plane=_PLANES.get(plane.lower()),
            fluid=_flag(fluid, columns.fluid, place),
            fat_suppressed=_flag(fat, columns.fat_suppressed, place),
        )
    return studies


def _rows(path: Path, columns: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, counted as a spreadsheet does, and its cells in the named columns."""
    try:
        # Only the reports hold anything but ASCII, and they are not used.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header, *rows = [[cell.strip() for cell in row] for row in csv.reader(file, strict=True)] or [[]]
    except (OSError, csv.Error) as error:
        raise RunError(f"cannot read {path}: {error}") from error
    for column in columns:
        if header.count(column) != 1:
            cause = "duplicate" if column in header else "missing"
            raise RunError(f"{path.name}, row 1: {cause} column {column}; found {header}")
    positions = [header.index(column) for column in columns]
    for number, row in enumerate(rows, start=2):
        place = f"{path.name}, row {number}"
        if not any(row):
            continue
        if len(row) <= max(positions):
            raise RunError(f"{place}: {len(row)} cells under {len(header)} columns")
        yield place, [row[position] for position in positions]


def _folder_name(uid: str, place: str) -> str:
    if uid in ("", ".", "..") or any(character in uid for character in "/\\:\0"):
        raise RunError(f"{place}: {uid!r} is not an id, which must be the name of one folder")
    return uid


def _flag(cell: str, column: str, place: str) -> bool | None:
    if cell.lower() not in _FLAGS.keys() | _BLANKS:
        raise RunError(f"{place}: {column} is {cell!r}, not 0, 1 or blank")
    return _FLAGS.get(cell.lower())
