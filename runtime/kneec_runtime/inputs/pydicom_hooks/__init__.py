"""Hooks pydicom, so that a user's own `dcmread` calls get kneec's read-ahead, retries and decoders.

The hooks never change a result. They act only on the files of a study that is being read, and pass every
other call on to pydicom.
"""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pydicom
from pydicom import Dataset, FileDataset, dcmread

from kneec_runtime.inputs.pydicom_hooks.decoder import add_decoder
from kneec_runtime.inputs.pydicom_hooks.read_ahead import ReadStatistics, SliceName
from kneec_runtime.inputs.pydicom_hooks.study_files import StudyFiles
from kneec_runtime.inputs.read_state import StudyReadState
from kneec_runtime.inputs.tables import StudyRef

__all__ = ["ReadStatistics", "install_hooks", "serving"]

# The active studies, by folder. This is global, because a recipe may read from its own threads.
_studies: dict[str, StudyFiles] = {}
_convert_pixel_data = Dataset.convert_pixel_data


@functools.cache
def install_hooks() -> None:
    """Patches pydicom.

    Call it before importing user code, so that `from pydicom import dcmread` is hooked.
    """
    pydicom.dcmread = pydicom.filereader.dcmread = _dcmread
    Dataset.convert_pixel_data = _watched_convert_pixel_data  # type: ignore[method-assign]
    add_decoder()
    if hasattr(os, "register_at_fork"):  # A forked child has none of the threads that read ahead.
        os.register_at_fork(after_in_child=_studies.clear)


@contextmanager
def hooks_for_study(study: StudyRef, shared: StudyReadState, usage: ReadStatistics) -> Iterator[None]:
    """Routes `dcmread` calls for this study's files through kneec while the context is active.

    On exit, it raises any machine error, even one that the user's code has caught.
    """
    files = StudyFiles(study, shared, usage)
    folders = {os.path.abspath(study.folder), os.path.realpath(study.folder)}  # noqa: PTH100
    _studies.update(dict.fromkeys(folders, files))
    try:
        yield
    finally:
        for folder in folders:
            _studies.pop(folder, None)
        files.close()
        if files.machine_fault:
            raise files.machine_fault


def _find(path: object) -> tuple[StudyFiles, SliceName] | None:
    if not _studies or not isinstance(path, str | os.PathLike) or not isinstance(os.fspath(path), str):
        return None
    folder, name = os.path.split(os.path.abspath(path))  # noqa: PTH100 (Path is many times slower)
    study, series = os.path.split(folder)
    files, wanted = _studies.get(study), SliceName(series, name)
    return (files, wanted) if files and files.has(wanted) else None


@functools.wraps(dcmread, assigned=("__doc__",))
def _dcmread(
    fp: Any,
    defer_size: Any = None,
    stop_before_pixels: bool = False,
    force: bool = False,
    specific_tags: Any = None,
) -> FileDataset:
    if not (found := _find(fp)):
        return dcmread(fp, defer_size, stop_before_pixels, force, specific_tags)
    files, name = found
    dataset = files.dataset(name, defer_size, stop_before_pixels, force, specific_tags)
    dataset.filename = os.fspath(fp)
    return dataset


def _watched_convert_pixel_data(self: Dataset, handler_name: str = "") -> None:
    """Replaces the method behind `Dataset.pixel_array`, in order to record decoding failures."""
    if "PixelData" not in self or not (found := _find(getattr(self, "filename", None))):
        return _convert_pixel_data(self, handler_name)
    files, name = found
    with files.decoding(name, self.file_meta.get("TransferSyntaxUID")):
        return _convert_pixel_data(self, handler_name)
