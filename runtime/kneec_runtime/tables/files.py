"""Opens a table of studies in any of its formats: CSV, Parquet or NPZ."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from kneec_runtime.plan import Competition, finding_sets
from kneec_runtime.tables.archive import parse_npz
from kneec_runtime.tables.cells import FOLD_NAMES, ID_NAMES, study_ids
from kneec_runtime.tables.csv_file import parse_csv, read_bytes
from kneec_runtime.tables.findings import ColumnsSetting, label_columns
from kneec_runtime.tables.table import Cells, EmptyTableError, Table, TableError, check_size, is_npz


def read_labels(
    path: str | Path, competition: Competition, findings: Sequence[str] = ()
) -> dict[str, tuple[float, ...]]:
    """Reads each labelled study's labels for `findings` (all by default). A blank or missing cell is NaN."""
    table = parse_table(read_bytes(Path(path)), str(path), competition, pad=True)
    labels = label_columns(table, findings or competition.findings).values
    rows = zip(study_ids(table, competition), labels, strict=True)
    return {study: tuple(row.tolist()) for study, row in rows if not np.isnan(row).all()}


def parse_table(
    data: bytes,
    label: str,
    competition: Competition,
    columns: ColumnsSetting = None,
    outputs: Sequence[str] = (),
    *,
    pad: bool = False,
) -> Table:
    """Parses a table as CSV, Parquet or NPZ, according to the file extension in `label`.

    Only NPZ uses `columns` and `outputs`. With `pad`, the missing cells of a short CSV row are blank.
    """
    check_size(label, size=len(data))
    if is_npz(label):
        table = parse_npz(data, label, competition.findings, columns, outputs)
    elif PurePath(label).suffix.lower() in (".parquet", ".pq"):
        table = _parse_parquet(data, label)
    else:
        expected = (competition.columns.study, *competition.findings, *ID_NAMES, *FOLD_NAMES)
        table = parse_csv(
            data,
            label,
            expected,
            pad=pad,
            is_numeric=lambda name: bool(finding_sets([name], competition.findings)),
        )
    check_size(label, rows=len(table.rows))
    if not table.rows:
        raise EmptyTableError(f"{label} has no rows")
    return table


def _parse_parquet(data: bytes, label: str) -> Table:
    import pyarrow as pa  # not at the top, since most tables have no use for it
    import pyarrow.parquet as pq

    def cells(column: Any) -> Cells:
        if pa.types.is_floating(column.type):
            return np.asarray(column.to_numpy())
        return ["" if cell is None else str(cell) for cell in column.to_pylist()]

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(label, size=sum(group.total_byte_size for group in groups), rows=file.metadata.num_rows)
        table = file.read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"{label} is not a Parquet file that can be read: {error}") from None
    return Table(label, table.column_names, list(map(cells, table.columns)), range(1, table.num_rows + 1))
