"""Access to the image folders, which tells a fault of a file from a fault of the machine."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO

from kneec_runtime.errors import MachineError, RunError

MAX_FILE_BYTES = 128 * 2**20

_FAULTS_OF_A_FILE = {
    errno.EACCES,
    errno.EIO,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
}


class Damaged(Exception):
    """A file cannot be read, and the fault is its own. The text says why."""


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Turns any exception into `Damaged`, unless the machine ran short: then a sound file would be lost."""
    try:
        yield
    except (Damaged, RunError, MemoryError, ImportError):
        raise
    except Exception as error:
        # pydicom and Pillow raise OSError, with no number, for bytes that make no sense.
        if isinstance(error, OSError) and error.errno is not None:
            if error.errno in _FAULTS_OF_A_FILE:
                raise Damaged(error.strerror) from error
            raise MachineError(f"the machine could not read {path}: {error}") from error
        raise Damaged(" ".join(f"{type(error).__name__}: {error}".split())[:200]) from error


def list_slices(folder: str) -> list[str]:
    """The names of a series' files, sorted. Folders, hidden files and other suffixes are not slices."""
    with blaming(folder), os.scandir(folder) as entries:
        return sorted(
            entry.name
            for entry in entries
            if entry.name.lower().endswith(".dcm")
            and not entry.name.startswith(".")
            and (entry.is_file() or entry.is_symlink())
        )


def open_slice(path: str) -> FileIO:
    """Unbuffered, because a buffer would pull half a megabyte from Kaggle's mount for every header."""
    return FileIO(path)


def read_up_to(file: FileIO, buffer: memoryview) -> int:
    """Fills the buffer, or as much of it as the file has. One read of a network mount may return less."""
    filled = 0
    while filled < len(buffer) and (count := file.readinto(buffer[filled:])):
        filled += count
    return filled
