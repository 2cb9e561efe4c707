"""Serves a user's `dcmread` calls for one study, and records the damaged files that their code may ignore."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from pydicom import FileDataset, dcmread
from pydicom.uid import UID

from kneec_runtime.errors import RunError
from kneec_runtime.inputs.files import DamagedFileError, classify_read_errors
from kneec_runtime.inputs.pydicom_hooks.parsing import ParsedHeader
from kneec_runtime.inputs.pydicom_hooks.read_ahead import FileContent, ReadAhead, ReadStatistics, SliceName
from kneec_runtime.inputs.read_state import StudyReadState
from kneec_runtime.inputs.selftest import check_decoders
from kneec_runtime.inputs.tables import StudyRef


class StudyFiles:
    """The prefetched files and cached headers of one study, with the errors met while reading them."""

    def __init__(self, study: StudyRef, shared: StudyReadState, usage: ReadStatistics) -> None:
        self.machine_fault: Exception | None = None
        """An error of the machine.

        It is raised again later, since the user's code may catch and ignore it.
        """
        self._shared = shared
        self._ahead = ReadAhead(study, shared, usage)
        self._headers: dict[SliceName, ParsedHeader | None] = {}
        self._unreadable: dict[SliceName, str] = {}
        self._undecodable: dict[SliceName, str] = {}

    def has(self, name: SliceName) -> bool:
        return name.file in self._ahead.names(name.series)

    def dataset(
        self, name: SliceName, defer_size: Any, stop_before_pixels: bool, force: bool, specific_tags: Any
    ) -> FileDataset:
        with self._recording(name, self._unreadable):
            content = self._read(name, whole=not stop_before_pixels)
            if name not in self._headers:
                self._headers[name] = ParsedHeader.of(content.data)
            header = self._headers[name] if defer_size is None else None
            whole_file = None if stop_before_pixels else content.data
            dataset = header.dataset(whole_file, specific_tags) if header else None
            if dataset is None:
                content = content if content.is_whole else self._read(name, whole=True)
                dataset = dcmread(BytesIO(content.data), defer_size, stop_before_pixels, force, specific_tags)
        if isinstance(
            dataset.buffer, BytesIO
        ):  # A deflated file keeps its inflated bytes, as it does by path.
            dataset.buffer, dataset.fileobj_type = None, open
        dataset.timestamp = content.modified
        return dataset

    @contextmanager
    def decoding(self, name: SliceName, syntax: UID | None) -> Iterator[None]:
        """Wraps the decoding of one file's pixels, and records whether it succeeded."""
        picks = self._shared.picks.setdefault(name.series, {})
        picks[name.file] = False
        with self._recording(name, self._undecodable):
            try:
                yield
            except RuntimeError:
                if syntax and syntax.is_transfer_syntax and syntax.is_compressed:
                    # pydicom raises the same error for a lack of resources as for a corrupt frame.
                    check_decoders()
                raise
        picks[name.file] = True

    def close(self) -> None:
        self._ahead.close()
        self._shared.dcmread_files.update(self._headers)
        for name, reason in (self._undecodable | self._unreadable).items():
            self._shared.damaged.setdefault("/".join(name), reason)

    def _read(self, name: SliceName, *, whole: bool) -> FileContent:
        try:
            return self._ahead.read(name, "whole" if whole else "start")
        except DamagedFileError as damage:
            cause = damage.__cause__  # The code expects what `open` raises.
            raise (cause if isinstance(cause, OSError) else OSError(errno.EIO, str(damage))) from None

    @contextmanager
    def _recording(self, name: SliceName, damaged: dict[SliceName, str]) -> Iterator[None]:
        """Records an error and re-raises it.

        A later success, such as with `force=True`, clears the record.
        """
        try:
            yield
        except Exception:
            try:
                with classify_read_errors("/".join(name)):
                    raise
            except DamagedFileError as damage:
                damaged[name] = str(damage)
                self._update_unreadable_series(name.series)
            except (RunError, MemoryError) as fault:
                self.machine_fault = fault
            raise
        if damaged.pop(name, None):
            self._update_unreadable_series(name.series)

    def _update_unreadable_series(self, series: str) -> None:
        unreadable = sum(name.series == series for name in list(self._unreadable))
        if 2 * unreadable > len(self._ahead.names(series)):
            self._shared.unreadable_series.add(series)
        else:
            self._shared.unreadable_series.discard(series)
