"""Reads each checkpoint file once, in the background, and compares its hash with the lock."""

import hashlib
import os
import time
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.container import Checkpoint, select, unpack
from kneec_runtime.plan import Part

READ_AHEAD = 2
"""The number of files read in parallel. Kaggle's mount is much faster with several streams than with one."""
RETRY_SECONDS = (0.05, 0.5)
"""The pause before each retry of a file. Errors from Kaggle's mount are usually temporary."""


class _File(NamedTuple):
    """A checkpoint file's unpacked contents, with the hash and size of its bytes."""

    content: object
    sha256: str
    size: int


def _read(part: Part, path: Path, *, any_format: bool = False) -> _File:
    """Reads a file, retrying after any failure, since a failed read can look like a damaged file."""
    for seconds in RETRY_SECONDS:
        with suppress(RunError):
            return _read_once(part, path, any_format=any_format)
        time.sleep(seconds)
    return _read_once(part, path, any_format=any_format)


def _read_once(part: Part, path: Path, *, any_format: bool) -> _File:
    """Hashes a file and then unpacks it. Rereading from the page cache saves holding its bytes in memory."""
    try:
        with path.open("rb") as file:
            before = os.fstat(file.fileno())
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            _check_pin(part, sha256, before.st_size)  # First, since a changed file may fail to unpack.
            file.seek(0)
            content = None
            with suppress(*[RunError] if any_format else []):
                content = unpack(file, part.file)
            after = os.fstat(file.fileno())
    except OSError as error:
        raise RunError(f"cannot be read: {error}") from error
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise RunError("was written to while it was being read")
    return _File(content, sha256, before.st_size)


class CheckpointFiles:
    """Prefetches checkpoint files, and frees each after its last use.

    The files must be taken in the order of `uses`.
    """

    def __init__(self, uses: Sequence[Part], paths: Mapping[Part, Path], extra: Collection[Part]) -> None:
        """`extra` lists the parts that may be in any format, such as a plug-in's `extra_files`."""
        self._paths, self._extra = paths, extra
        self._uses_left = Counter(paths[part] for part in uses)
        self._waiting = deque(uses)
        self._started: set[Path] = set()
        self._pool = ThreadPoolExecutor(READ_AHEAD)
        self._reading: dict[Path, Future[_File]] = {}
        self._open: dict[Path, _File] = {}
        self._read_ahead()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _read_ahead(self) -> None:
        while self._waiting and len(self._reading) < READ_AHEAD:
            path = self._paths[part := self._waiting.popleft()]
            if path not in self._started:
                self._started.add(path)
                self._reading[path] = self._pool.submit(_read, part, path, any_format=part in self._extra)

    def take(self, part: Part) -> tuple[object, str]:
        """Returns the unpacked contents of a part's file, and the SHA-256 of its bytes."""
        path = self._paths[part]
        if path not in self._open:
            self._open[path] = self._reading.pop(path).result()
            self._read_ahead()
        content, sha256, size = self._open[path]
        _check_pin(part, sha256, size)
        self._uses_left[path] -= 1
        if not self._uses_left[path]:
            del self._open[path]
        return content, sha256


def _check_pin(part: Part, sha256: str, size: int) -> None:
    for what, found, locked in (("size", size, part.size), ("SHA-256", sha256, part.sha256)):
        if locked not in (None, found):
            raise RunError(
                f"has changed since it was locked: its {what} is {found}, and the lock has {locked}; "
                "if the change is intended, run `kneec lock`"
            )


def read_part(part: Part, path: Path) -> Checkpoint:
    return select(_read(part, path).content, part.key)
