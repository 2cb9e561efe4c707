"""Caches the decoded arrays of training studies on disk, until a study's files change."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from pydicom.uid import UncompressedTransferSyntaxes

from kneec_runtime.inputs.arrays import Arrays
from kneec_runtime.inputs.files import DamagedFileError, list_slices
from kneec_runtime.inputs.header_reading import read_header
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.plan import Input, digest
from kneec_runtime.plan.identity import stable_json

FORMAT = 2


def cache_folder(cache: Path, root: Path, settings: Input, step_files: Sequence[Path] = ()) -> Path:
    """Returns the cache folder for one input. Changing the input's settings selects a new folder."""
    # The settings include the hashes of the learned steps' files only after they are locked.
    hashes = "".join(hashlib.sha256(path.read_bytes()).hexdigest() for path in step_files)
    # The "1" keeps the folder names of cache format 1.
    return cache / digest(f"1\n{root}\n{stable_json(settings)}{hashes}")[:16]


class CacheEntry:
    """One study's cache file. Create it before reading the study, so that a concurrent change is noticed."""

    def __init__(self, folder: Path, study: StudyRef) -> None:
        self._study = study
        # The name covers the study's rows in the series table, since they decide which series fills each
        # slot.
        self._path = folder / f"{digest(repr(study))[:24]}.npz"
        self._files = _slice_files(study)
        listing = [(name, file.st_size, file.st_mtime_ns) for name, file in self._files.items()]
        self._fingerprint = digest(repr((listing, study.rows)))

    def load(self) -> Arrays | None:
        """The cached arrays, or None if missing or stale. Deleting the DICOM files keeps them valid."""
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
        # The arrays are stored by position, because a recipe's names may not be valid in an archive.
        np.savez(partial, *arrays.values(), names=list(arrays), format=FORMAT, files=self._fingerprint)
        partial.replace(self._path)

    def _format_1_is_current(self) -> bool:
        """Whether an entry in format 1, which has no list of files, can still be trusted.

        Nothing in the study may have changed since it was written. The study must also have no series of
        unknown plane and no compressed frame, which the reader of that format got wrong.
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
    """Returns the `stat` result of each of the study's slice files, keyed by `series/file`."""
    files = {}
    for row in study.series:
        with suppress(DamagedFileError):
            for name in list_slices(str(study.folder / row.uid)):
                with suppress(OSError):
                    files[f"{row.uid}/{name}"] = (study.folder / row.uid / name).stat()
    return files
