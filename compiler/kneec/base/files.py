"""A common interface for reading files from the disk or from a git revision."""

import errno
import hashlib
import os
from pathlib import Path
from typing import Protocol

DATA = Path(__file__).parents[1] / "data"
TEXT_LIMIT = 8 * 2**20


class FileSystem(Protocol):
    """Read-only access to files. `Disk` and `kneec.base.git.Revision` implement it."""

    def read(self, path: Path) -> bytes:
        """Returns up to `TEXT_LIMIT + 1` bytes, so that the caller can refuse a longer file.

        Raises OSError.
        """

    def entries(self, folder: Path) -> dict[str, bool]:
        """Returns each name in the folder with whether it is a folder too. A missing folder has no names."""

    def label(self, path: Path) -> str:
        """Returns the name by which messages refer to the file."""


class Disk:
    """Reads files from the local disk."""

    def read(self, path: Path) -> bytes:
        with path.open("rb") as file:
            return file.read(TEXT_LIMIT + 1)

    def entries(self, folder: Path) -> dict[str, bool]:
        try:
            with os.scandir(folder) as listing:
                return {entry.name: entry.is_dir() for entry in listing}
        except OSError:
            return {}

    def label(self, path: Path) -> str:
        return os.path.normpath(path)


DISK = Disk()


def read_limited(files: FileSystem, path: Path) -> bytes:
    """Reads a whole file. Raises OSError if it is larger than `TEXT_LIMIT`."""
    data = files.read(path)
    if len(data) > TEXT_LIMIT:
        raise OSError(errno.EFBIG, f"it is larger than the limit of {TEXT_LIMIT // 2**20} MiB")
    return data


def exists(path: Path, files: FileSystem) -> bool:
    """Whether the file exists, even if it cannot be read."""
    try:
        files.read(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
