"""Keeps the arrays of training studies, each for as long as its study's files stay the same."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from pydicom.uid import UncompressedTransferSyntaxes

from kneec_runtime.inputs.arrays import Arrays
from kneec_runtime.inputs.files import Damaged, list_slices
from kneec_runtime.inputs.header_reading import read_header
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.plan import Input, digest
from kneec_runtime.plan.identity import stable_json

FORMAT = 2


def cache_folder(cache: Path, root: Path, settings: Input, step_files: Sequence[Path] = ()) -> Path:
    """The folder for one input's arrays. An edited input gets another, and so never meets stale ones."""
    # An input names its learned steps' files by hash only once they are locked.
    hashes = "".join(hashlib.sha256(path.read_bytes()).hexdigest() for path in step_files)
    return cache / digest(f"1\n{root}\n{stable_json(settings)}{hashes}")[:16]  # Format 1's names still hold.


class CacheEntry:
    """One study's cache file. Make it before reading the study, so that a change meanwhile is noticed."""

    def __init__(self, folder: Path, study: StudyRef) -> None:
        self._study = study
        # Named by the study's rows of the series table too, which decide what each slot takes.
        self._path = folder / f"{digest(repr(study))[:24]}.npz"
        self._files = _slice_files(study)
        listing = [(name, file.st_size, file.st_mtime_ns) for name, file in self._files.items()]
        self._fingerprint = digest(repr((listing, study.rows)))

    def load(self) -> Arrays | None:
        """The arrays, unless they are missing or stale. They stay valid if the study's files are deleted."""
        try:
            with np.load(self._path) as saved:
                names = saved["names"].tolist() if "names" in saved else ["pixels", "present"]
                arrays = {
                    name: saved[f"arr_{i}" if "names" in saved else name] for i, name in enumerate(names)
                }
                saved_format, fingerprint = int(saved["format"]), str(saved.get("files"))
        except (FileNotFoundError, BadZipFile, EOFError, ValueError):
            return None
        if saved_format > FORMAT:
            return None
        if not self._files or fingerprint == self._fingerprint:
            return arrays
        if saved_format == 1 and self._format_1_is_current():
            with suppress(OSError):  # A read-only cache is checked again next time.
                self.save(arrays)
            return arrays
        return None

    def save(self, arrays: Arrays) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_suffix(f".{os.getpid()}.partial.npz")
        # By position, since a recipe's names need not suit an archive.
        np.savez(partial, *arrays.values(), names=list(arrays), format=FORMAT, files=self._fingerprint)
        partial.replace(self._path)

    def _format_1_is_current(self) -> bool:
        """Format 1 has no list of files, so it holds only if nothing in the study has changed since.

        Its reader also dropped a series of unknown plane, and could wrap the values of a compressed frame.
        """
        folder, written = self._study.folder, self._path.stat().st_mtime_ns
        folders = {folder, *((folder / name).parent for name in self._files)}
        # An archive restores a file's modification time, but never the time of its last status change.
        changed = max(each.st_ctime_ns for each in (*self._files.values(), *map(os.stat, folders)))
        return (
            changed < written
            and all(row.plane for row in self._study.series)
            and all(
                read_header(f"{folder}/{name}").syntax in UncompressedTransferSyntaxes for name in self._files
            )
        )


def _slice_files(study: StudyRef) -> dict[str, os.stat_result]:
    """The status of each slice of the study, by `series/file`."""
    files = {}
    for row in study.series:
        with suppress(Damaged):
            for name in list_slices(str(study.folder / row.uid)):
                with suppress(OSError):
                    files[f"{row.uid}/{name}"] = (study.folder / row.uid / name).stat()
    return files
