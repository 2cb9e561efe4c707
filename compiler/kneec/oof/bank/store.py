"""Finds the tables that a catalog names, on disk or in a git revision."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kneec.base.errors import InputError, Problem, suggest
from kneec.base.files import DISK, Disk, read_limited
from kneec.oof.bank.bank import Bank, align
from kneec.oof.bank.tables import (
    MissingTableError,
    Predictions,
    Reference,
    joined,
    parse_folds,
    parse_predictions,
    parse_reference,
    read_bytes,
)
from kneec.spec.catalog import Catalog


class Store:
    """Reads each of a catalog's tables once.

    With `as_locked`, an OOF table that is not the locked one is missing; without, it is used and noted.
    `elsewhere` are further files that may be a locked table under another name.
    """

    def __init__(self, catalog: Catalog, *, as_locked: bool = False, elsewhere: Sequence[Path] = ()) -> None:
        self.catalog = catalog
        self.notes: list[str] = []
        self._as_locked = as_locked
        self._elsewhere = elsewhere
        self._in_git = not isinstance(catalog.document.files, Disk)
        self._read: dict[str, Predictions] = {}

    def predictions(self, family: str) -> Predictions:
        if family not in self._read:
            self._read[family] = self._predictions(family)
        return self._read[family]

    def bank(
        self, tables: Collection[Predictions], primary: Sequence[str] = (), fold: int | None = None
    ) -> Bank:
        """With the catalog's primary references, unless others are named."""
        references = self.references(primary or self.catalog.primary)
        return align(
            list(dict.fromkeys(tables)), references, self.folds, self.catalog.competition.findings, fold
        )

    def with_all_references(self, bank: Bank) -> Bank:
        """A reference that the primary score does not need may be absent, or be of other studies."""
        for name in self.catalog.references:
            try:
                if name not in bank.labels:
                    bank = bank.with_secondary(name, self.references([name])[name])
            except InputError as error:
                self.notes.append(f"reference {name} is left out: {error.problems[0].message}")
        return bank

    def references(self, names: Sequence[str]) -> dict[str, Reference]:
        entries = self.catalog.references
        if not entries:
            help = "add labels to score against, as in `references: {gpt: labels/gpt.csv}`"
            raise MissingTableError(f"{self.catalog.document.label} has no `references`", help=help)
        for name in names:
            if name not in entries:
                raise InputError(f"unknown reference {name!r}", help=suggest(name, entries))
        return {
            name: parse_reference(
                *self._shared(entries[name].file), self.catalog.competition, entries[name].unmentioned
            )
            for name in names
        }

    @cached_property
    def folds(self) -> dict[str, int] | None:
        typed = self.catalog.file.study_folds
        return parse_folds(*self._shared(typed), self.catalog.competition) if typed else None

    def _shared(self, typed: str) -> tuple[bytes, str]:
        """Labels and folds are not locked, and are often kept out of git."""
        path = self.catalog.locate(typed)
        return self._committed(path) or read_bytes(path), DISK.label(path)

    def _committed(self, path: Path) -> bytes | None:
        with suppress(OSError):
            return read_limited(self.catalog.document.files, path) if self._in_git else None
        return None

    def _predictions(self, family: str) -> Predictions:
        files = self.catalog.oof_files(family)
        if not (oof := self.catalog.oof(family)):
            place = self.catalog.document.place(("families", family), at_key=True)
            help = "give it `oof: FILE`, a table of its held-out predictions"
            raise MissingTableError(Problem(f"{family} has no OOF table", place, help))
        locked = self.catalog.lock.families[family].oof if family in self.catalog.lock.families else {}
        parts, absent = [], {}
        for typed, fold in files.items():
            path = self.catalog.locate(typed)
            try:
                data = self._oof_bytes(path, locked.get(typed))
            except MissingTableError as error:
                if self._as_locked and typed in locked:
                    raise
                absent[DISK.label(path)] = error
            else:
                parts.append(
                    parse_predictions(data, DISK.label(path), self.catalog.competition, family, fold)
                )
        if not parts:
            raise next(iter(absent.values()))
        if absent:
            self.notes.append(f"{family} covers only some folds: there is no {', '.join(absent)}")
        return joined(parts, DISK.label(self.catalog.locate(oof.file)))

    def _oof_bytes(self, path: Path, locked: str | None) -> bytes:
        label = self.catalog.document.files.label(path)
        if self._as_locked and locked:
            if data := next((data for data in self._copies(path) if _has_hash(data, locked)), None):
                return data
            if path.exists():
                raise MissingTableError(f"{DISK.label(path)} is not the table that was locked as {label}")
            raise MissingTableError(f"{label} is neither in git nor on disk")
        if self._in_git:
            if data := self._committed(path):
                return data
            raise MissingTableError(f"{label} cannot be read from git, and no lock says which file it was")
        data = read_bytes(path)
        if locked and not _has_hash(data, locked):
            self.notes.append(f"{label} has changed since it was locked; run `kneec lock` to pin it")
        return data

    def _copies(self, path: Path) -> Iterator[bytes]:
        if data := self._committed(path):
            yield data
        for other in dict.fromkeys([path, *self._elsewhere, *sorted(path.parent.glob(f"*{path.suffix}"))]):
            if other.suffix == path.suffix and other.is_file():
                yield read_bytes(other)


def _has_hash(data: bytes, sha256: str) -> bool:
    """Git may change the line ends of a table between the machine that locked it and this one."""
    if hashlib.sha256(data).hexdigest() == sha256:
        return True
    other = data.replace(b"\r\n", b"\n") if b"\r\n" in data else data.replace(b"\n", b"\r\n")
    return hashlib.sha256(other).hexdigest() == sha256
