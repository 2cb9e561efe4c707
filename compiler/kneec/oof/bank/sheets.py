"""Turns a CSV, Parquet or NPZ file into named columns, without yet judging their cells."""

import csv
import io
import itertools
import zipfile
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError
from kneec_runtime.plan import Competition, finding_key

MOST_BYTES = 256 * 2**20
MOST_ROWS = 500_000
SYNTHETIC = "kneec_synthetic"
"""The column that marks a made-up table. It holds the version of the format."""
FOLD_NAMES = ("fold", "folds", "kfold", "fold_id", "cv_fold", "val_fold")

_ID_NAMES = (
    "study_uids",
    "study_uid",
    "study_ids",
    "study_id",
    "studies",
    "study",
    "uids",
    "uid",
    "ids",
    "id",
)
_INDEX_NAMES = ("", "Unnamed: 0", "index", "__index_level_0__")
_FINDING_LISTS = ("findings", "columns", "lab", "labels", "targets")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_DELIMITERS = ",;\t|"
_TITLE_LINES = 30

Cells = Sequence[str] | NDArray[Any]


@dataclass(frozen=True)
class Sheet:
    label: str
    header: Sequence[str]
    columns: Sequence[Cells]
    rows: Sequence[int]
    """Each row's number, as a spreadsheet shows it."""

    def find(self, *names: str) -> int | None:
        """The position of the first of these columns that is there, however it is spelled."""
        keys = [finding_key(name) for name in self.header]
        for name in names:
            positions = [position for position, key in enumerate(keys) if key == finding_key(name)]
            if len(positions) > 1 and name:
                first, second = (position + 1 for position in positions[:2])
                message = f"{self.label}: columns {first} and {second} are both {name}"
                raise InputError(message, help="keep one of the two")
            if positions:
                return positions[0]
        return None

    def study_column(self, competition: Competition) -> tuple[int, bool]:
        """Its position, and whether it is merely the index that pandas wrote."""
        if (named := self.find(competition.columns.study, *_ID_NAMES)) is not None:
            return named, False
        if (index := self.find(*_INDEX_NAMES)) is not None:
            return index, True
        raise self.lacks(competition.columns.study, "studies are matched by id, never by row")

    def lacks(self, column: str, help: str) -> InputError:
        found = ", ".join(name[:40] for name in self.header[:20])
        return InputError(f"{self.label}: missing column {column}; it has {found}", help=help)

    def error(self, index: int, message: str, help: str | None = None) -> InputError:
        return InputError(f"{self.label}, row {self.rows[index]}: {message}", help=help)


def read_sheet(data: bytes, label: str, competition: Competition, matrices: Collection[str] = ()) -> Sheet:
    """`matrices` are the names under which an NPZ file may hold its [study, finding] array."""
    _check_size(label, len(data), 0)
    suffix = PurePath(label).suffix.lower()
    if suffix == ".npz":
        sheet = _npz(data, label, competition, matrices)
    elif suffix in (".parquet", ".pq"):
        sheet = _parquet(data, label)
    else:
        sheet = _csv(data, label, competition)
    _check_size(label, 0, len(sheet.rows))
    if not sheet.rows:
        raise InputError(f"{label} has no rows")
    return sheet


def _check_size(label: str, size: int, rows: int) -> None:
    if size > MOST_BYTES or rows > MOST_ROWS:
        raise InputError(
            f"{label} is larger than the limit of {MOST_BYTES // 2**20} MiB or {MOST_ROWS:,} rows"
        )


def _csv(data: bytes, label: str, competition: Competition) -> Sheet:
    if b"\0" in data[:4096]:
        raise InputError(f"{label} is not UTF-8 text", help="save it as CSV UTF-8, Parquet or NPZ")
    # Only columns that are not used, such as reports, hold more than ASCII.
    lines = io.StringIO(data.decode("utf-8-sig", "replace"), newline="")
    top = list(itertools.islice(lines, _TITLE_LINES))
    skipped, delimiter = _locate_header(top, competition)
    reader = csv.reader(itertools.chain(top[skipped:], lines), delimiter=delimiter, skipinitialspace=True)
    try:
        header, *rows = list(itertools.islice(reader, MOST_ROWS + 2)) or [[]]
    except csv.Error as error:
        message = f"{label}, line {skipped + reader.line_num}: {error}"
        raise InputError(message, help="look above it for a quote that is not closed") from None
    _check_size(label, 0, len(rows))
    kept = [row != header and bool((row and row[0].strip()) or "".join(row).strip()) for row in rows]
    numbers = list(itertools.compress(itertools.count(skipped + 2), kept))
    rows = list(itertools.compress(rows, kept))
    while rows and rows[-1][0].strip(" :").casefold() in _SUMMARIES:
        del rows[-1], numbers[-1]
    width = max((position + 1 for position, name in enumerate(header) if name.strip()), default=0)
    for number, row in zip(numbers, rows, strict=True):
        if len(row) < width or (len(row) > len(header) and "".join(row[len(header) :]).strip()):
            help = "complete the row or take it out; a cell that holds the delimiter needs quotes"
            raise InputError(f"{label}, row {number}: {len(row)} cells under {width} columns", help=help)
    return Sheet(label, header[:width], list(zip(*rows, strict=False))[:width], numbers)


def _locate_header(lines: list[str], competition: Competition) -> tuple[int, str]:
    """The line and delimiter that give the most of the columns that kneec knows."""
    names = (competition.columns.study, *competition.findings, *_ID_NAMES, *FOLD_NAMES)
    known = set(map(finding_key, names))
    best, most = (0, ","), 0
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            found = len(known.intersection(map(finding_key, line[:20_000].split(delimiter))))
            if found > most:
                best, most = (number, delimiter), found
        if most >= max(len(competition.findings), 2):
            break
    return best


def _parquet(data: bytes, label: str) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def cells(column: Any) -> Cells:
        if pa.types.is_floating(column.type):
            return np.asarray(column.to_numpy())
        return ["" if cell is None else str(cell) for cell in column.to_pylist()]

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_size(label, sum(group.total_byte_size for group in groups), file.metadata.num_rows)
        table = file.read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{label} is not a Parquet file that can be read: {error}") from None
    return Sheet(label, table.column_names, list(map(cells, table.columns)), range(1, table.num_rows + 1))


def _npz(data: bytes, label: str, competition: Competition, matrices: Collection[str]) -> Sheet:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
            assert archive.zip
            _check_size(label, sum(entry.file_size for entry in archive.zip.infolist()), 0)
            return _arrays(archive, label, competition, matrices)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        raise InputError(f"{label} is not an NPZ file that can be read: {error}") from None


def _arrays(archive: Any, label: str, competition: Competition, matrices: Collection[str]) -> Sheet:
    def first(names: Collection[str], needed: bool = False) -> NDArray[Any] | None:
        name = next((name for name in names if name in archive), None)
        if name is None and needed:
            raise InputError(
                f"{label} has no array {' or '.join(list(names)[:4])}; it has {', '.join(archive)}"
            )
        return None if name is None else _array(archive, name, label)

    studies = first(dict.fromkeys(("ids", "study_uids", competition.columns.study, *_ID_NAMES)), needed=True)
    assert studies is not None
    studies = studies.ravel()
    columns: list[tuple[str, Cells]] = [(competition.columns.study, studies)]
    if (folds := first(FOLD_NAMES)) is not None:
        if folds.size not in (1, len(studies)):
            raise InputError(f"{label} has {folds.size} folds for {len(studies)} studies")
        columns.append((FOLD_NAMES[0], np.broadcast_to(folds.ravel(), studies.shape)))
    if matrices and (matrix := first(matrices, needed=True)) is not None:
        lists = (_array(archive, name, label) for name in _FINDING_LISTS if name in archive)
        named = (
            names.astype(str).tolist() for names in lists if names.ndim == 1 and names.dtype.kind in "SU"
        )
        findings = next(named, competition.findings)
        if matrix.shape != (expected := (len(studies), len(findings))):
            raise InputError(
                f"{label} holds an array of shape {matrix.shape}, not [study, finding] {expected}"
            )
        columns += zip(findings, matrix.T, strict=True)
    return Sheet(label, [name for name, _ in columns], [c for _, c in columns], range(1, len(studies) + 1))


def _array(archive: Any, name: str, label: str) -> NDArray[Any]:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{label}: {name} is an object array, which only pickle can read, and pickle can run code",
            help=f"re-save it as text: np.savez(path, {name}=np.asarray({name}, dtype=str), ...)",
        ) from None
