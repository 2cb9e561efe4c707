"""Reads an NPZ file as a table. Arrays are recognised by their shape and contents, and never unpickled."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.plan import finding_key, finding_sets, listed_findings
from kneec_runtime.tables.cells import FOLD_NAMES
from kneec_runtime.tables.findings import ColumnsSetting, UnclearColumnsError
from kneec_runtime.tables.table import Cells, Table, TableError, check_size

NpzArrays = Mapping[str, NDArray[Any]]


class ArrayWidthError(TableError):
    """An NPZ file has no array with one column per finding. `widths` lists its arrays' column counts."""

    def __init__(self, message: str, widths: Collection[int]) -> None:
        super().__init__(message)
        self.widths = widths


def parse_npz(
    data: bytes,
    label: str,
    findings: Sequence[str],
    columns: ColumnsSetting = None,
    outputs: Sequence[str] = (),
) -> Table:
    """Parses an NPZ file. A vector becomes a column, and a matrix `pred` becomes `pred[ACL]` and so on.

    `columns` is either the name of the array to use, or the findings in the order of the arrays' columns.
    `outputs` lists the family's declared findings, which give the order if the file does not list them.
    """
    outputs = outputs or findings
    arrays, pickled = _load(data, label)
    lists = {name: found for name, array in arrays.items() if (found := listed_findings(array, findings))}
    arrays = {name: array for name, array in arrays.items() if name not in lists}
    has_text = any(array.dtype.kind in "SU" and array.ndim for array in arrays.values())
    order_is_declared = not isinstance(columns, str | None)
    for name, content in pickled.items():
        letters = re.sub(rb"[\W_]", b"", content.lower())
        may_list_findings = 2 * sum(finding_key(f).encode() in letters for f in outputs) > len(outputs)
        if (may_list_findings and not order_is_declared) or not (has_text or may_list_findings):
            raise TableError(
                f"{label}: {name} is an object array, which only pickle can read, and pickle can run code",
                f"re-save it as text: np.savez(path, {name}=np.asarray({name}, dtype=str), ...)",
            )
    if isinstance(columns, str | None):
        order = _saved_order(label, arrays, lists, outputs)
    elif not set(order := listed_findings(list(columns), findings) or []) >= set(outputs):
        raise TableError(f"`columns` must list the findings in the order that they have in {label}")
    return _as_table(label, arrays, order, columns if isinstance(columns, str) else None)


def _load(data: bytes, label: str) -> tuple[NpzArrays, dict[str, bytes]]:
    """Returns the archive's plain arrays, and the raw bytes of the arrays that would need unpickling."""
    arrays, pickled = {}, {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(label, size=sum(entry.file_size for entry in archive.infolist()))
            for file in (file for file in archive.namelist() if file.endswith(".npy")):
                name, content = file.removesuffix(".npy"), archive.read(file)
                try:
                    arrays[name] = np.load(io.BytesIO(content), allow_pickle=False)
                except ValueError as error:
                    if "allow_pickle" not in str(error):
                        raise
                    pickled[name] = content
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        raise TableError(f"{label} is not an NPZ file that can be read: {error}") from None
    return arrays, pickled


def _saved_order(
    label: str, arrays: NpzArrays, lists: Mapping[str, list[str | None]], findings: Sequence[str]
) -> Sequence[str | None]:
    """The finding of each matrix column, from the file's own list if it has one, or else `findings`."""
    help = "list the findings in the order of its columns, as in `oof: {file: FILE, columns: [ACL, ...]}`"
    if len({tuple(filter(None, order)) for order in lists.values()}) > 1:
        raise TableError(f"{label} lists the findings in different ways under {' and '.join(lists)}", help)
    widths = {array.shape[1] for array in arrays.values() if array.ndim == 2}
    for order in lists.values():
        # A saved list of data frame columns may include the id and the fold, which the matrix lacks.
        return order if len(order) in widths else list(filter(None, order))
    heights = {len(array) for array in arrays.values() if array.ndim == 2}
    for name, array in arrays.items():
        if array.dtype.kind in "SU" and array.shape == (len(findings),) and heights - {len(findings)}:
            raise TableError(
                f"{label} names its columns under {name}, but not as the findings are named", help
            )
    return findings


def _as_table(label: str, arrays: NpzArrays, order: Sequence[str | None], wanted: str | None) -> Table:
    if len(order) == 1 and not finding_sets(list(arrays), [order[0] or ""]):
        # A model with one output is often saved as a plain vector.
        arrays = {
            name: a[:, None] if a.ndim == 1 and a.dtype.kind == "f" else a for name, a in arrays.items()
        }
    vectors = {name: a.ravel() for name, a in arrays.items() if a.ndim == 1 or a.shape[1:] == (1,)}
    matrices = {
        name: a for name, a in arrays.items() if a.shape[1:] == (len(order),) and a.dtype.kind in "biuf"
    }
    chosen = [array for name, array in matrices.items() if finding_key(name) == finding_key(wanted or "")]
    lengths = {len(vector) for vector in vectors.values()}
    heights = {len(array) for array in chosen or matrices.values()} & lengths
    if len(heights) > 1:
        message = f"{label} holds arrays for different numbers of studies: {', '.join(matrices)}"
        raise UnclearColumnsError(message, list(matrices))
    others = [name for name, array in arrays.items() if array.ndim > 1 and name not in vectors]
    if not lengths or (others and not heights):
        shapes = ", ".join(f"{name} of shape {array.shape}" for name, array in arrays.items()) or "nothing"
        message = f"{label} needs ids and an array [study, {len(order)} findings]; it has {shapes}"
        raise ArrayWidthError(message, {a.shape[1] for a in arrays.values() if a.ndim == 2})
    studies = max(heights or lengths)
    columns: list[tuple[str, Cells]] = [(name, v) for name, v in vectors.items() if len(v) == studies]
    for name, array in arrays.items():
        if finding_key(name) in map(finding_key, FOLD_NAMES) and array.size != studies:
            if array.size != 1:
                raise TableError(f"{label} has {array.size} folds for {studies} studies")
            columns.append((name, np.broadcast_to(array.ravel(), studies)))
        elif name in matrices and len(array) == studies:
            columns += [(f"{name}[{f}]", cells) for f, cells in zip(order, array.T, strict=True) if f]
    return Table(label, [name for name, _ in columns], [c for _, c in columns], range(1, studies + 1))
