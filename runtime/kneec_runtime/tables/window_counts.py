"""The file that holds a family's OOF predictions at every window count.

It is an uncompressed NPZ archive with one float32 array [study, finding] for each count, so that a count is
read without the others. Fewer bits would tie the smallest probabilities, and so change an AUC.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.tables.table import TableError

FORMAT = 1
_FORMAT_KEY = "kneec_window_counts"

Probabilities = NDArray[np.float32]


def counts_archive(
    studies: Sequence[str],
    folds: Sequence[int],
    findings: Sequence[str],
    table_windows: int,
    by_count: Mapping[int, Probabilities],
) -> bytes:
    """Serialises OOF predictions by window count. `table_windows` is the count of the OOF table beside it."""
    arrays: dict[str, Any] = {
        _FORMAT_KEY: FORMAT,
        "studies": np.array([study.encode() for study in studies], np.bytes_),
        "folds": np.array(folds, np.int32),
        "findings": np.array(findings),
        "table_windows": table_windows,
        "counts": np.array(list(by_count), np.int32),
    }
    arrays |= {f"windows_{count}": values.astype(np.float32) for count, values in by_count.items()}
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    return archive.getvalue()


@dataclass(frozen=True)
class WindowCountsFile:
    """An opened file of OOF predictions by window count.

    It holds the metadata, and reads arrays on demand.
    """

    source: Path | bytes
    label: str
    studies: list[str]
    folds: NDArray[np.int32]
    findings: list[str]
    table_windows: int
    counts: list[int]

    @classmethod
    def open(cls, source: Path | bytes, label: str) -> Self:
        """Reads the file's metadata. Raises TableError if the file is damaged or has another format."""
        with _archive(source, label) as archive:
            if (found := int(archive[_FORMAT_KEY])) != FORMAT:
                raise TableError(f"{label} has format {found}, not {FORMAT}", "upgrade kneec")
            studies = [study.decode() for study in archive["studies"].tolist()]
            folds = archive["folds"].reshape(len(studies))
            findings, counts = archive["findings"].tolist(), archive["counts"].tolist()
            return cls(source, label, studies, folds, findings, int(archive["table_windows"]), counts)

    def read(self, counts: Sequence[int]) -> Probabilities:
        """Reads the predictions as [count, study, finding]. Raises TableError if the file is damaged."""
        with _archive(self.source, self.label) as archive:
            values = np.stack([archive[f"windows_{count}"] for count in counts])
            return values.reshape(len(counts), len(self.studies), len(self.findings))


@contextmanager
def _archive(source: Path | bytes, label: str) -> Iterator[Any]:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            yield np.lib.npyio.NpzFile(file)
    except (OSError, ValueError, TypeError, KeyError, EOFError, BadZipFile):
        message = f"{label} is damaged, or is not a file of window counts"
        raise TableError(message, "make it again with `kneec run --oof`") from None
