"""Prefetches a study's files in the background for user code that reads them one at a time."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kneec_runtime.inputs import files
from kneec_runtime.inputs.header_reading import FIRST_READ_BYTES
from kneec_runtime.inputs.read_state import StudyReadState
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.plan.inputs import FRAME_CACHE_BYTES

Extent = Literal["start", "whole"]
"""How much of a file to read. Its "start" is long enough to hold an ordinary header."""

# A study or a series is fetched if the code is expected to read at least this share of its files.
STUDY_SHARE, SERIES_SHARE = 0.5, 0.2


class SliceName(NamedTuple):
    """Identifies a DICOM file within a study, by its series folder and its file name."""

    series: str
    file: str


class FileContent(NamedTuple):
    """The bytes that were read from a file, which may be only its start, and its modification time."""

    data: bytes
    is_whole: bool
    modified: float


@dataclass
class ReadStatistics:
    """Counts the files that the user's code read in earlier studies, to decide what is worth prefetching."""

    studies: int = 0
    series: Counter[Extent] = field(default_factory=Counter)
    files: Counter[Extent] = field(default_factory=Counter)

    def files_per_study(self, extent: Extent) -> float:
        return self.files[extent] / max(self.studies, 1)

    def files_per_series(self, extent: Extent) -> float:
        """Returns the mean number of files read from a series, among the series that were read at all."""
        return self.files[extent] / max(self.series[extent], 1)


class ReadAhead:
    """A thread-safe prefetching cache of one study's files, which holds at most FRAME_CACHE_BYTES."""

    def __init__(self, study: StudyRef, shared: StudyReadState, usage: ReadStatistics) -> None:
        self._folder, self._shared, self._usage = str(study.folder), shared, usage
        self._series = [row.uid for row in study.series]
        self._lock = threading.RLock()
        self._listings: dict[str, Future[list[str]]] = {}
        self._fetches: dict[tuple[SliceName, Extent], Future[FileContent | None]] = {}
        self._asked: dict[tuple[str, Extent], set[str]] = defaultdict(set)
        self._used_bytes: dict[SliceName, int] = {}
        """The sizes of the whole files that have already been read, oldest first. They may be evicted."""
        self._kept_bytes = 0
        self._last_size: Counter[Extent] = Counter()

    def names(self, series: str) -> list[str]:
        with self._lock:
            # List every series at once, because each listing waits for the mount as long as opening a file
            # does.
            for uid in () if series in self._listings else {series, *self._series} - self._listings.keys():
                folder = f"{self._folder}/{uid}"
                self._listings[uid] = self._shared.submit(
                    self._shared.retries.call, files.list_slices, folder
                )
        # If the listing fails, pydicom is left to read the series by itself.
        return [] if self._listings[series].exception() else self._listings[series].result()

    def read(self, name: SliceName, extent: Extent) -> FileContent:
        """Returns at least the given extent of a file.

        Raises DamagedFileError or MachineError if retries fail.
        """
        if not self._asked:
            self._fetch_study()
        listed = self.names(name.series)
        with self._lock:
            asked = self._asked[name.series, extent]
            asked.add(name.file)
            if not (fetch := self._fetch_of(name, extent)):
                self._fetch([name], extent)
                fetch = self._fetches[name, extent]
                if max(len(asked), self._usage.files_per_series(extent)) >= SERIES_SHARE * len(listed):
                    self._fetch(
                        (SliceName(name.series, file) for file in listed if file not in asked), extent
                    )
        if not (content := fetch.result()):
            return self._shared.retries.call(self._read, name, extent)
        with self._lock:
            if extent == "whole" and self._fetches.get((name, extent)) is fetch:
                self._used_bytes[name] = len(content.data)
        return content

    def close(self) -> None:
        """Cancels the pending fetches, and adds this study to the read statistics."""
        with self._lock:
            for fetch in self._fetches.values():
                fetch.cancel()
            self._fetches.clear()
            self._usage.studies += bool(self._asked)
            for (_, extent), asked in self._asked.items():
                self._usage.series[extent] += 1
                self._usage.files[extent] += len(asked)

    def _fetch_study(self) -> None:
        names = [SliceName(series, file) for series in self._series for file in self.names(series)]
        for extent in ("whole", "start"):
            if self._usage.files_per_study(extent) >= STUDY_SHARE * len(names):
                self._fetch(names, extent)
                return

    def _fetch_of(self, name: SliceName, extent: Extent) -> Future[FileContent | None] | None:
        """An existing fetch that covers the extent, unless that fetch was skipped for lack of memory."""
        for fetch in (self._fetches.get((name, "whole")), self._fetches.get((name, extent))):
            if fetch and not (fetch.done() and not fetch.exception() and fetch.result() is None):
                return fetch
        return None

    def _fetch(self, names: Iterable[SliceName], extent: Extent) -> None:
        with self._lock:
            for name in names:
                if not self._fetch_of(name, extent):
                    self._fetches[name, extent] = self._shared.submit(self._read_if_room, name, extent)

    def _read_if_room(self, name: SliceName, extent: Extent) -> FileContent | None:
        """Reads a file if it fits in the cache.

        Its size is guessed from that of the previous file, so that no file is opened in vain.
        """
        if not self._reserve(expected := self._last_size[extent]):
            return None
        try:
            content = self._shared.retries.call(self._read, name, extent)
        finally:
            self._reserve(-expected)
        self._last_size[extent] = len(content.data)
        return content if self._reserve(len(content.data)) else None

    def _read(self, name: SliceName, extent: Extent) -> FileContent:
        path = f"{self._folder}/{name.series}/{name.file}"
        with files.classify_read_errors(path), files.open_slice(path) as file:
            status = os.fstat(file.fileno())
            size = status.st_size if extent == "whole" else min(status.st_size, FIRST_READ_BYTES)
            data = file.read(size)
            while len(data) < size and (more := file.read(size - len(data))):
                data += more
        if len(data) < size:
            raise files.FileUnavailableError(f"only {len(data)} of its {status.st_size} bytes could be read")
        return FileContent(data, size == status.st_size, status.st_mtime)

    def _reserve(self, size: int) -> bool:
        with self._lock:
            while self._used_bytes and self._kept_bytes + size > FRAME_CACHE_BYTES:
                oldest = next(iter(self._used_bytes))
                self._kept_bytes -= self._used_bytes.pop(oldest)
                self._fetches.pop((oldest, "whole"), None)
            if fits := self._kept_bytes + size <= FRAME_CACHE_BYTES:
                self._kept_bytes += size
            return fits
