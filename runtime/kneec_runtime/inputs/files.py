"""Lists and reads DICOM files, and tells a damaged file apart from a temporary fault of the machine."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from typing import Any

from kneec_runtime.errors import MachineError, RunError

MAX_FILE_BYTES = 128 * 2**20
IMMEDIATE_ATTEMPTS = 3
MAX_WAIT_SECONDS = 2.0
"""The total time that one study may wait for files that are temporarily unavailable."""

_TRANSIENT_ERRNOS = {errno.EACCES, errno.EIO, errno.ENOENT}
_PERMANENT_ERRNOS = {errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOTDIR}


class DamagedFileError(Exception):
    """A file cannot be read because of a problem with the file itself. The message gives the reason."""


class FileUnavailableError(DamagedFileError):
    """A listed file could not be opened or read in full. The error may be temporary."""


class Retries:
    """Retries the failed reads of one study's files, within a time budget that they share."""

    def __init__(self) -> None:
        self._deadline: float | None = None

    def call[T](self, read: Callable[..., T], *arguments: Any) -> T:
        """Calls `read`, retrying at once on failure, and then with growing pauses if the file is unavailable.

        Damage and unavailability are counted separately, so that a damaged file on an unreliable mount is
        still reported as damaged.
        """
        damaged = undelivered = 0
        while True:
            try:
                return read(*arguments)
            except (FileUnavailableError, MachineError):
                undelivered += 1
                pauses = undelivered - IMMEDIATE_ATTEMPTS
                if pauses >= 0 and not self._pause(0.05 * 2**pauses):
                    raise
            except DamagedFileError:
                damaged, undelivered = damaged + 1, 0
                if damaged == IMMEDIATE_ATTEMPTS:
                    raise

    def _pause(self, seconds: float) -> bool:
        """Sleeps and returns True, or returns False if the study's time for waiting is used up."""
        now = time.monotonic()
        self._deadline = self._deadline or now + MAX_WAIT_SECONDS
        if now >= self._deadline:
            return False
        time.sleep(min(seconds, self._deadline - now))
        return True


@contextmanager
def classify_read_errors(path: str) -> Iterator[None]:
    """Converts an exception to `DamagedFileError`, unless it shows that the machine is at fault."""
    try:
        yield
    except (DamagedFileError, RunError, MemoryError, ImportError):
        raise
    except Exception as error:
        # pydicom and Pillow raise OSError, with no number, for bytes that make no sense.
        if isinstance(error, OSError) and error.errno is not None:
            if error.errno in _TRANSIENT_ERRNOS:
                raise FileUnavailableError(error.strerror) from error
            if error.errno in _PERMANENT_ERRNOS:
                raise DamagedFileError(error.strerror) from error
            raise MachineError(f"the machine could not read {path}: {error}") from error
        raise DamagedFileError(" ".join(f"{type(error).__name__}: {error}".split())[:200]) from error


def list_slices(folder: str) -> list[str]:
    """Returns the sorted names of the `.dcm` files in a series folder, leaving out hidden files."""
    # A missing folder is not retried, because no listing has shown that it exists.
    with classify_read_errors(folder), suppress(FileNotFoundError), os.scandir(folder) as entries:
        if names := sorted(entry.name for entry in entries if _is_slice(entry)):
            return names
    raise DamagedFileError("the folder is missing or has no .dcm file")


def _is_slice(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    return (
        name.lower().endswith(".dcm") and not name.startswith(".") and (entry.is_file() or entry.is_symlink())
    )


def open_slice(path: str) -> FileIO:
    """Opens a file unbuffered, since a buffer would fetch half a megabyte from Kaggle's mount per header."""
    return FileIO(path)


def read_whole(path: str) -> bytes:
    with classify_read_errors(path), open_slice(path) as file:
        return file.readall()


def read_up_to(file: FileIO, buffer: memoryview) -> int:
    """Fills `buffer` from the file, repeating short reads, and returns the number of bytes read."""
    filled = 0
    while filled < len(buffer) and (count := file.readinto(buffer[filled:])):
        filled += count
    return filled
