"""Finds the bytes of a catalog's tables, on disk or in a git revision."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from kneec.base.files import DISK, Disk, FileSystem, read_limited
from kneec.oof.bank.tables import MissingTableError, read_bytes
from kneec.spec.provenance import table_hashes


class TableFiles:
    """Reads a catalog's tables from disk or git, and compares OOF tables with their locked hashes."""

    def __init__(
        self, files: FileSystem, notes: list[str], *, as_locked: bool, elsewhere: Sequence[Path]
    ) -> None:
        """`as_locked` and `elsewhere` are as in `Store`. A table that has changed is added to `notes`."""
        self._files, self._notes, self._as_locked, self._elsewhere = files, notes, as_locked, elsewhere
        self._in_git = not isinstance(files, Disk)

    def committed(self, path: Path) -> bytes | None:
        """Returns the file from the catalog's git revision.

        Returns None if the file is not there, or if there is no revision.
        """
        with suppress(OSError):
            return read_limited(self._files, path) if self._in_git else None
        return None

    def oof_bytes(self, path: Path, locked: str | None) -> bytes:
        """Returns an OOF table's bytes, given its locked hash, if any.

        Raises MissingTableError if it is not found.
        """
        label = self._files.label(path)
        if self._as_locked and locked:
            if data := next((data for data in self._copies(path) if locked in table_hashes(data)), None):
                return data
            if path.exists():
                raise MissingTableError(f"{DISK.label(path)} is not the table that was locked as {label}")
            raise MissingTableError(f"{label} is neither in git nor on disk")
        if self._in_git:
            if data := self.committed(path):
                return data
            raise MissingTableError(f"{label} cannot be read from git, and no lock says which file it was")
        data = read_bytes(path)
        if locked and locked not in table_hashes(data):
            self._notes.append(f"{label} has changed since it was locked; run `kneec lock` to pin it")
        return data

    def _copies(self, path: Path) -> Iterator[bytes]:
        if data := self.committed(path):
            yield data
        if path.is_file():
            yield read_bytes(path)
        for other in dict.fromkeys([*self._elsewhere, *sorted(path.parent.glob(f"*{path.suffix}"))]):
            if other != path and other.suffix == path.suffix and other.is_file():
                yield read_bytes(other)
