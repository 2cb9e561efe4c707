"""Reads CSV files as people save them. Every CSV file that kneec reads goes through this module."""

import csv
import io
import itertools
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from kneec_runtime.plan import finding_key
from kneec_runtime.tables.table import MAX_BYTES, MAX_ROWS, Cells, Table, TableError, check_size

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 30
_SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")


def read_bytes(path: Path) -> bytes:
    """Reads a file, stopping one byte past the size limit so that the parser can reject it.

    Raises OSError.
    """
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)


def read_csv(path: Path, expected: Collection[str], *, strict: bool = True) -> Table:
    """Reads a CSV file from disk. See `parse_csv` for the arguments."""
    try:
        return parse_csv(read_bytes(path), path.name, expected, strict=strict)
    except OSError as error:
        raise TableError(f"cannot read {path}: {error.strerror}") from error


def parse_csv(
    data: bytes,
    label: str,
    expected: Collection[str],
    *,
    strict: bool = True,
    pad: bool = False,
    is_numeric: Callable[[str], bool] | None = None,
) -> Table:
    """Parses UTF-8 CSV, skipping title lines, blank rows, repeated headers and final rows of totals.

    The `expected` column names are used to find the header line and the delimiter. Without `strict`,
    malformed rows are accepted: missing cells are blank, extra cells are dropped, and an unclosed quote is
    plain text. With `pad`, missing cells are blank even if `strict` is set. `is_numeric` tells from a
    column's name whether it holds numbers, which allows much faster parsing.
    """
    check_size(label, size=len(data))
    if b"\0" in data[: 4096 if strict else 16]:  # Without `strict`, a NUL in a cell costs only its row.
        raise TableError(f"{label} is not UTF-8 text", "save it as CSV UTF-8")
    top = list(itertools.islice(_lines(data), _MAX_TITLE_LINES))
    skipped, delimiter = _locate_header(top, expected)
    table = None
    if is_numeric and top and not skipped:
        table = _parse_regular(data, label, _split(top[:1], delimiter)[0], delimiter, is_numeric)
    table = table or _parse_any(data, label, skipped, delimiter, expected, strict, pad)
    check_size(label, rows=len(table.rows))
    return table


def _lines(data: bytes) -> Iterable[str]:
    # Undecodable bytes are replaced, since only unused columns, such as reports, hold non-ASCII text.
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace", newline="")


def _locate_header(lines: list[str], expected: Collection[str]) -> tuple[int, str]:
    """Returns the header's line number and the delimiter, chosen to match the most expected column names."""
    keys = set(map(finding_key, expected))
    best, best_count = (0, ","), 0
    for number, line in enumerate(lines):
        if best_count > 2:
            break
        for delimiter in _DELIMITERS:
            cells = list(map(finding_key, line[:20_000].split(delimiter)))
            # Names such as pred_ACL count too, but only beside an exact one: a title may mention a finding.
            count = len(keys.intersection(cells)) and sum(any(key in cell for key in keys) for cell in cells)
            if count > best_count:
                best, best_count = (number, delimiter), count
    if not best_count and lines:
        return 0, max(_DELIMITERS, key=lines[0].count)
    return best


def _split(lines: Iterable[str], delimiter: str, *, quoted: bool = True) -> list[list[str]]:
    """Splits lines into cells. The last row is empty, unless a quote was left open or a cell is too long."""
    reader = csv.reader(
        itertools.chain(lines, ["\n"]),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    rows: list[list[str]] = []
    try:
        rows.extend(itertools.islice(reader, MAX_ROWS + 3))
    except csv.Error as error:
        rows.append([str(error)])
    return rows


def _is_footer(cell: str) -> bool:
    """Whether a final row is a total, or the closing fence of a table that was pasted from Markdown."""
    return cell.strip(" :").casefold() in (*_SUMMARY_ROWS, "```")


def _has_stray_quotes(rows: list[list[str]], expected: Collection[str]) -> bool:
    """Whether a quote is never closed, or two stray quotes have merged lines into an expected column."""
    keys = set(map(finding_key, expected))
    positions = [position for position, name in enumerate(rows[0]) if finding_key(name) in keys]
    cells = (row[position] for row in rows for position in positions if position < len(row))
    return bool(rows[-1]) or any("\n" in cell.strip() for cell in cells)


def _parse_any(
    data: bytes, label: str, skipped: int, delimiter: str, expected: Collection[str], strict: bool, pad: bool
) -> Table:
    rows = _split(itertools.islice(_lines(data), skipped, None), delimiter)
    check_size(label, rows=len(rows) - 2)
    if not strict and _has_stray_quotes(rows, expected):
        rows = _split(itertools.islice(_lines(data), skipped, None), delimiter, quoted=False)
    if rows[-1]:
        raise TableError(f"{label}, row {skipped + len(rows)}: a quote is not closed, or a cell is too long")
    header, *body = rows
    kept = [
        (number, row)
        for number, row in enumerate(body, start=skipped + 2)
        if row != header and any(map(str.strip, row))
    ]
    while kept and _is_footer(kept[-1][1][0]):
        kept.pop()
    width = max((position + 1 for position, name in enumerate(header) if name.strip()), default=0)
    for number, row in kept:
        if strict and ((len(row) < width and not pad) or any(map(str.strip, row[len(header) :]))):
            help = "complete the row or remove it; a cell that holds the delimiter needs quotes"
            raise TableError(f"{label}, row {number}: {len(row)} cells under {width} columns", help)
        row += [""] * (width - len(row))
    columns = [[row[position] for _, row in kept] for position in range(width)]
    return Table(label, header[:width], columns, [number for number, _ in kept])


def _parse_regular(
    data: bytes, label: str, header: list[str], delimiter: str, is_numeric: Callable[[str], bool]
) -> Table | None:
    """Parses a table that is only a header and complete rows, using Arrow. Returns None for other tables."""
    numeric = [is_numeric(name) for name in header]
    if not any(numeric) or not header[-1].strip():
        return None
    import pyarrow as pa  # not at the top, since the kernel's own tables have no use for it
    import pyarrow.csv

    types = {
        str(index): pa.float64() if is_number else pa.string() for index, is_number in enumerate(numeric)
    }
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=list(types), skip_rows=1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    check_size(label, rows=table.num_rows)
    columns: list[Cells] = [
        column.combine_chunks().to_numpy() if is_number else column.to_pylist()
        for column, is_number in zip(table.columns, numeric, strict=True)
    ]
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    has_open_quote = data[-100_000:].rstrip().rpartition(b"\n")[2].count(b'"') % 2
    if not table.num_rows or table.num_rows != lines - 1 or has_open_quote or _is_footer(str(columns[0][-1])):
        return None
    return Table(label, header, columns, range(2, table.num_rows + 2))
