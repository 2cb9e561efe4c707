"""Reads the competition's tables, which list the studies and their series. It needs no image library.

A malformed row never ends the run, since the scored run shows no log. It can affect only its own study.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from kneec_runtime.errors import RunError
from kneec_runtime.plan import Competition, Plane
from kneec_runtime.tables.csv_file import read_csv
from kneec_runtime.tables.table import Table, TableError

_PLANES: dict[str, Plane] = {plane: plane for plane in get_args(Plane)}
_PLANE_PREFIXES: dict[str, Plane] = {"sag": "sagittal", "cor": "coronal", "ax": "axial", "tra": "axial"}
_FLAG_WORDS = dict.fromkeys(("true", "t", "yes", "y"), True) | dict.fromkeys(("false", "f", "no", "n"), False)
_BLANKS = {"", "nan", "na", "<na>", "n/a", "#n/a", "none", "null"}


@dataclass(frozen=True)
class SeriesRow:
    """One row of the series table. An unknown plane, or a flag that is not true or false, becomes None.

    The training cache names its files by this class's `repr`, so any new field must have `repr=False`.
    """

    uid: str
    plane: Plane | None
    fluid: bool | None
    fat_suppressed: bool | None
    abbreviated_plane: Plane | None = field(default=None, repr=False)
    """The plane that an abbreviation such as `SAG` suggests. It is used if the files have no orientation."""


@dataclass(frozen=True)
class StudyRef:
    """A study's id, folder and series, as listed in the competition's tables."""

    uid: str
    folder: Path
    series: tuple[SeriesRow, ...]
    """The study's series, in the order of the series table."""
    has_odd_row: bool = field(default=False, repr=False)
    """Whether any of the study's series rows is repeated, lacks a usable id, or has an invalid flag."""
    rows: tuple[dict[str, str], ...] = field(default=(), repr=False, compare=False)
    """The study's rows of the series table exactly as written, including malformed ones."""


def list_studies(root: Path, competition: Competition, split: Literal["test", "train"]) -> list[StudyRef]:
    """Lists the studies of the test or training split. Test studies follow the sample submission's order."""
    files, column = competition.test if split == "test" else competition.train, competition.columns.study
    uids = _study_uids(root / files.studies, column)
    if not uids:
        raise RunError(f"{files.studies} lists no study")
    if split == "test":
        with suppress(TableError):  # The sample submission only sets the order, so it is optional.
            sample = _study_uids(root / competition.sample_submission, column)
            uids = {uid: None for uid in sample if uid in uids} | uids
    table, names = _series_table(root / files.series, competition)
    (series, odd), rows = _series_by_study(table, names), _rows_by_study(table, column)
    return [
        StudyRef(uid, root / files.images / uid, tuple(series[uid].values()), uid in odd, tuple(rows[uid]))
        for uid in uids
    ]


def count_rows_without_study(root: Path, competition: Competition, split: Literal["test", "train"]) -> int:
    """Counts the series rows with a blank study id. Each is a series that some study is read without."""
    table, _ = _series_table(root / getattr(competition, split).series, competition)
    return sum(uid.lower() in _BLANKS for uid in table.column(competition.columns.study))


def _series_table(path: Path, competition: Competition) -> tuple[Table, list[str]]:
    """Reads the series table, and returns it with the names of the columns that describe a series."""
    columns = competition.columns
    names = [columns.study, columns.series, columns.plane, columns.fluid, columns.fat_suppressed]
    return read_csv(path, names, strict=False), names


def _study_uids(path: Path, column: str) -> dict[str, None]:
    """Reads a table's study ids in order, leaving out blanks and repeats."""
    cells = read_csv(path, [column], strict=False).column(column)
    return dict.fromkeys(uid for uid in cells if uid.lower() not in _BLANKS)


def _rows_by_study(table: Table, column: str) -> dict[str, list[dict[str, str]]]:
    rows = defaultdict(list)
    for study, *cells in zip(table.column(column), *map(table.texts, range(len(table.header))), strict=True):
        rows[study].append(dict(zip(table.header, cells, strict=True)))
    return rows


def _series_by_study(table: Table, names: list[str]) -> tuple[dict[str, dict[str, SeriesRow]], set[str]]:
    """Returns each study's series by id, and the studies with malformed rows. A repeated row is ignored."""
    studies: dict[str, dict[str, SeriesRow]] = defaultdict(dict)
    odd = set()
    for study, series, plane, fluid, fat in zip(*map(table.column, names), strict=True):
        if series in studies[study] or not (_is_folder_name(study) and _is_folder_name(series)):
            odd.add(study)
            continue
        if any(_flag(cell) is None and cell.lower() not in _BLANKS for cell in (fluid, fat)):
            odd.add(study)
        stated = _PLANES.get(plane.lower())
        abbreviated = None if stated else _abbreviated_plane(plane.lower())
        studies[study][series] = SeriesRow(series, stated, _flag(fluid), _flag(fat), abbreviated)
    return studies, odd


def _abbreviated_plane(cell: str) -> Plane | None:
    return next((plane for prefix, plane in _PLANE_PREFIXES.items() if cell.startswith(prefix)), None)


def _is_folder_name(uid: str) -> bool:
    return uid.lower() not in _BLANKS and uid not in (".", "..") and set(uid).isdisjoint("/\\:\0")


def _flag(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _FLAG_WORDS.get(cell.lower())
