"""A table of named columns, independent of its file format, and the errors that reading one can raise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.errors import RunError
from kneec_runtime.plan import finding_key

MAX_BYTES = 256 * 2**20
MAX_ROWS = 500_000

Cells = Sequence[str] | NDArray[Any]

# The characters that spreadsheets and copying leave around a cell, as in ="007".
_PADDING = " \t\r\n\xa0\u200b\u202f\ufeff'\"="


class TableError(RunError):
    """A table that cannot be used. The message names the file and the cause, and `help` says what to do."""

    def __init__(self, message: str, help: str | None = None) -> None:
        super().__init__(f"{message}; {help}" if help else message)
        self.message, self.help = message, help


class EmptyTableError(TableError):
    """A table has no rows."""


class MissingColumnError(TableError):
    """A table lacks a required column."""


@dataclass(frozen=True)
class Table:
    """The header and cells of a table file, stored by column."""

    label: str
    """The file's name as it appears in messages."""
    header: Sequence[str]
    columns: Sequence[Cells]
    rows: Sequence[int]
    """Each row's number, as a spreadsheet shows it."""

    def find(self, *names: str) -> int | None:
        """Returns the position of the first of `names` that is a column, ignoring case and punctuation."""
        keys = [finding_key(name) for name in self.header]
        for name in names:
            positions = [position for position, key in enumerate(keys) if key == finding_key(name)]
            if len(positions) > 1 and name:
                raise self.repeated_column(positions, name)
            if positions:
                return positions[0]
        return None

    def texts(self, position: int) -> list[str]:
        """Returns a column's cells as text, without surrounding spaces and quotes."""
        cells = self.columns[position]
        texts = cells.astype(str).tolist() if isinstance(cells, np.ndarray) else cells
        joined = "".join(texts)  # searching this is many times faster than stripping each cell
        if not any(character in joined for character in _PADDING):
            return list(texts)
        return [text.strip(_PADDING) for text in texts]

    def column(self, name: str) -> list[str]:
        """Returns the cells of the named column as text. Raises MissingColumnError if it does not exist."""
        position = self.find(name)
        if position is None:
            raise self.missing_column(name)
        return self.texts(position)

    def missing_column(self, name: str, help: str | None = None) -> TableError:
        found = ", ".join(column[:40] for column in self.header[:30]) or "no header"
        return MissingColumnError(f"{self.label}: missing column {name}; it has {found}", help)

    def repeated_column(self, positions: Sequence[int], name: str) -> TableError:
        message = f"{self.label}: columns {positions[0] + 1} and {positions[1] + 1} are both {name}"
        return TableError(message, "keep one of the two")

    def row_error(self, index: int, message: str, help: str | None = None) -> TableError:
        return TableError(f"{self.label}, row {self.rows[index]}: {message}", help)


def is_npz(label: str) -> bool:
    return label.lower().endswith(".npz")


def check_size(label: str, *, size: int = 0, rows: int = 0) -> None:
    """Raises TableError if a table exceeds the limit on bytes or on rows."""
    if size > MAX_BYTES or rows > MAX_ROWS:
        raise TableError(f"{label} is larger than the limit of {MAX_BYTES // 2**20} MiB or {MAX_ROWS:,} rows")
