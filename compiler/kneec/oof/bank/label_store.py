"""Reads the reference labels and the folds that a catalog names."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kneec.base.errors import InputError, suggest
from kneec.base.files import DISK
from kneec.oof.bank.bank import Bank
from kneec.oof.bank.table_files import TableFiles
from kneec.oof.bank.tables import (
    MissingTableError,
    ReferenceLabels,
    parse_folds,
    parse_reference,
    read_bytes,
)
from kneec.spec.catalog import Catalog


class LabelStore:
    """Reads and caches a catalog's reference labels and folds. `TableStore` adds its OOF tables."""

    def __init__(self, catalog: Catalog, *, as_locked: bool, elsewhere: Sequence[Path]) -> None:
        self.catalog = catalog
        self.notes: list[str] = []
        self._files = TableFiles(catalog.document.files, self.notes, as_locked=as_locked, elsewhere=elsewhere)
        self._references: dict[str, ReferenceLabels] = {}

    def with_all_references(self, bank: Bank) -> Bank:
        """Adds the catalog's other references to the bank. One that cannot be used is skipped with a note."""
        for name in self.catalog.references:
            try:
                if name not in bank.labels:
                    bank = bank.with_secondary(name, self.references([name])[name])
            except InputError as error:
                self.notes.append(f"reference {name} is left out: {error.problems[0].message}")
        return bank

    def references(self, names: Sequence[str]) -> dict[str, ReferenceLabels]:
        """Returns the labels of the named references."""
        entries = self.catalog.references
        if not entries:
            help = "add labels to score against, as in `references: {gpt: labels/gpt.csv}`"
            raise MissingTableError(f"{self.catalog.document.label} has no `references`", help=help)
        for name in names:
            if name not in entries:
                raise InputError(f"unknown reference {name!r}", help=suggest(name, entries))
            if name not in self._references:
                data, label = self._shared(entries[name].file)
                competition = self.catalog.competition
                self._references[name] = parse_reference(data, label, competition, name, entries[name])
        return {name: self._references[name] for name in names}

    @cached_property
    def folds(self) -> dict[str, int] | None:
        """Each study's fold from the catalog's `study_folds`, or None if it names no such table."""
        typed = self.catalog.file.study_folds
        return parse_folds(*self._shared(typed), self.catalog.competition) if typed else None

    def _split(self, typed: str) -> dict[str, int]:
        is_study_folds = typed == self.catalog.file.study_folds
        return (is_study_folds and self.folds) or parse_folds(*self._shared(typed), self.catalog.competition)

    @cached_property
    def _usable_folds(self) -> dict[str, int] | None:
        """The folds, or None if they cannot be read.

        The error is left for `TableStore.bank` to report, so that no family is blamed for it.
        """
        with suppress(InputError):
            return self.folds
        return None

    @cached_property
    def _usable_references(self) -> list[ReferenceLabels]:
        for name in self.catalog.references:
            with suppress(InputError):
                self.references([name])
        return list(self._references.values())

    def _shared(self, typed: str) -> tuple[bytes, str]:
        """Returns the bytes and the name of a file of labels or folds, from git or else from disk."""
        path = self.catalog.locate(typed)
        return self._files.committed(path) or read_bytes(path), DISK.label(path)
