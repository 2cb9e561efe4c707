"""Reads and saves a family's OOF predictions at every window count, which are stored beside its OOF table.

Such a file is used only if it has the table's own values and folds for every study. It therefore goes stale
together with the table, which the lock ties to the weights, the settings and the split.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, repeat
from pathlib import Path

import numpy as np

from kneec.base.errors import InputError
from kneec.base.files import DISK
from kneec.base.writing import refuse_overwrite, write_file
from kneec.oof.bank.bank import Rows
from kneec.oof.bank.tables import PredictionTable, as_input_errors
from kneec_runtime.blend import Scores
from kneec_runtime.tables.cells import NO_FOLD
from kneec_runtime.tables.table import TableError
from kneec_runtime.tables.window_counts import WindowCountsFile, counts_archive

_ROUNDING = 1e-6


@dataclass(frozen=True)
class _Part:
    """One file of counts, with the mapping from its studies and findings to the table's rows and columns."""

    file: WindowCountsFile
    file_rows: Rows
    table_rows: Rows
    table_columns: Rows


class WindowCounts:
    """A family's OOF predictions at each stored window count, in the row order of its OOF table."""

    def __init__(
        self, table: PredictionTable, files: Sequence[WindowCountsFile], findings: Sequence[str]
    ) -> None:
        """Takes one counts file for each file of the table. Raises InputError if another run made them."""
        self.table = table
        self._parts = [_matched(table, file, findings) for file in files]
        self._tables: dict[int, PredictionTable] = {}
        covered = np.unique(np.concatenate([part.table_rows for part in self._parts]))
        if lacking := len(table.studies) - len(covered):
            raise InputError(f"they lack {lacking:,} of the studies of {table.label}")

    @cached_property
    def counts(self) -> list[int]:
        return sorted(set.intersection(*(set(part.file.counts) for part in self._parts)))

    def at(self, count: int) -> PredictionTable:
        """Returns the table at this window count, always the same object.

        Raises InputError if it was not stored.
        """
        if count not in self.counts:
            raise InputError(
                f"{self.table.label} was made at {self._parts[0].file.table_windows} windows, and its run "
                f"stored no predictions at {count}",
                help="make it again with `kneec run --oof`",
            )
        if all(part.file.table_windows == count for part in self._parts):
            return self.table
        if count not in self._tables:
            self._tables[count] = replace(self.table, values=self.values([count])[0], holds_ranks=False)
        return self._tables[count]

    def values(self, counts: Sequence[int]) -> Scores:
        """Returns the predictions at these counts, as [count, study, finding]."""
        values = np.full((len(counts), *self.table.values.shape), np.nan)
        for part in self._parts:
            with as_input_errors():
                stored = part.file.read(counts).take(part.file_rows, axis=1)
            if np.array_equal(part.table_columns, np.arange(values.shape[-1])):
                values[:, part.table_rows] = stored  # several times as fast as with two lists of indices
            else:
                values[:, part.table_rows[:, None], part.table_columns] = stored
        return values


def _matched(table: PredictionTable, file: WindowCountsFile, findings: Sequence[str]) -> _Part:
    if sorted(file.findings) != sorted(compress(findings, table.covers)):
        raise InputError(f"{file.label} has other findings than {table.label}")
    row_of = {study: row for row, study in enumerate(table.studies)}
    rows = np.fromiter(map(row_of.get, file.studies, repeat(-1)), np.intp)
    columns = np.array([findings.index(finding) for finding in file.findings])
    part = _Part(file, np.flatnonzero(rows >= 0), rows[rows >= 0], columns)
    with as_input_errors():
        stored = file.read([file.table_windows])[0, part.file_rows]
    if not np.allclose(stored, table.values[part.table_rows][:, columns], rtol=0, atol=_ROUNDING):
        raise InputError(f"{file.label} was made with another table than {table.label}")
    folds = table.folds[part.table_rows]
    if ((folds != file.folds[part.file_rows]) & (folds != NO_FOLD)).any():
        raise InputError(f"{file.label} was made with other folds than {table.label}")
    return part


def open_counts(source: Path | bytes, label: str) -> WindowCountsFile:
    """Opens a file of window counts. Raises InputError if it is invalid."""
    with as_input_errors():
        return WindowCountsFile.open(source, label)


def check_replaceable(path: Path) -> None:
    """Refuses to overwrite `path` unless it is an earlier file of window counts."""
    try:
        WindowCountsFile.open(path, DISK.label(path))
    except TableError:
        raise refuse_overwrite(path, "it is not a file of window counts") from None


def save_counts(made: WindowCountsFile, path: Path, fold: int | None) -> None:
    """Saves the window counts of one fold's studies, or of all studies if `fold` is None."""
    rows = np.flatnonzero(made.folds == fold) if fold is not None else np.arange(len(made.studies))
    with as_input_errors():
        by_count = dict(zip(made.counts, made.read(made.counts).take(rows, axis=1), strict=True))
    studies, folds = [made.studies[row] for row in rows], made.folds[rows].tolist()
    write_file(path, counts_archive(studies, folds, made.findings, made.table_windows, by_count))
