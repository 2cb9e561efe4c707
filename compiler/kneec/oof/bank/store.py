"""Reads the OOF tables that a catalog names, and refuses those that are stale."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from kneec.base.errors import InputError, Problem
from kneec.base.files import DISK
from kneec.oof.bank.bank import Bank, align
from kneec.oof.bank.label_store import LabelStore
from kneec.oof.bank.predictions import concatenate_folds, parse_predictions
from kneec.oof.bank.tables import (
    MissingTableError,
    PredictionTable,
    read_bytes,
)
from kneec.oof.bank.window_counts import WindowCounts, open_counts
from kneec.spec.catalog import Catalog
from kneec.spec.provenance import Provenance
from kneec.spec.table_schema import OofEntry
from kneec_runtime.plan.layout import counts_file

_FoldFile = tuple[Path, int | None, Callable[[], bytes]]
"""A file, the fold that it holds if it holds only one, and the function that reads it."""


class TableStore(LabelStore):
    """Reads and caches a catalog's OOF tables, and aligns them with its labels and folds.

    With `as_locked`, an OOF table that differs from the locked one counts as missing. Without it, the table
    is used and a note is added. `elsewhere` lists other files that may be a locked table under another name.
    """

    def __init__(self, catalog: Catalog, *, as_locked: bool = False, elsewhere: Sequence[Path] = ()) -> None:
        super().__init__(catalog, as_locked=as_locked, elsewhere=elsewhere)
        self.first_names: dict[str, str] = {}
        """For each family that is a second name for a model and its table, the name that was read first."""
        self._as_locked = as_locked
        self._read: dict[str, PredictionTable] = {}
        self._parsed: dict[tuple[object, ...], PredictionTable] = {}
        self._provenance = Provenance(catalog, self._split)
        self.ignored_counts: list[str] = []
        """Why files of window counts were not used. These are in `notes` too."""
        self._counts: dict[str, WindowCounts] = {}
        self._stale_windows: dict[str, Problem] = {}
        self._loose_tables: set[str] = set()
        self._first_with_values: dict[int, str] = {}

    def share_parsing_with(self, other: "TableStore") -> None:
        """Shares the cache of parsed files with the store of another revision of the catalog."""
        if (
            self.catalog.competition == other.catalog.competition
            and self._usable_folds == other._usable_folds
        ):
            self._parsed = other._parsed

    def predictions(self, family: str) -> PredictionTable:
        """Returns the family's OOF table. Raises InputError if it is missing, stale or invalid."""
        if family not in self._read:
            table = self._predictions(family)
            first = self._first_with_values.setdefault(hash(table.values.tobytes()), family)
            if first != family:
                if problem := self._provenance.shared_table(family, first):
                    raise InputError(problem)
                self.first_names[family] = first
            self._read[family] = table
        return self._read[family]

    def window_counts(self, family: str) -> WindowCounts | None:
        """Returns the family's predictions at every window count, or None if they were not stored."""
        self.predictions(family)
        return self._counts.get(family)

    def predictions_in(self, pattern: str, files: Mapping[Path, int | None]) -> PredictionTable:
        """Reads predictions that the catalog does not name, from one file or from one file for each fold."""
        self._loose_tables.add(pattern)
        return self.unchecked_predictions(pattern, pattern, OofEntry(file=pattern), files)

    def unchecked_predictions(
        self, name: str, label: str, entry: OofEntry, files: Mapping[Path, int | None]
    ) -> PredictionTable:
        """Reads predictions from disk without checking them against the lock."""
        readers = [(path, fold, partial(read_bytes, path)) for path, fold in files.items()]
        return self._joined(name, label, entry, readers)

    def bank(
        self, tables: Collection[PredictionTable], primary: Sequence[str] = (), fold: int | None = None
    ) -> Bank:
        """Aligns the tables with the references named in `primary`, by default the catalog's primary ones."""
        references = self.references(primary or self.catalog.primary)
        return align(
            list(dict.fromkeys(tables)), references, self.folds, self.catalog.competition.findings, fold
        )

    def _predictions(self, family: str) -> PredictionTable:
        if not (oof := self.catalog.oof(family)):
            place = self.catalog.document.place(("families", family), at_key=True)
            help = "give it `oof: FILE`, a table of its held-out predictions"
            raise MissingTableError(Problem(f"{family} has no OOF table", place, help))
        if problem := self._provenance.sharing_problem(family) or self._provenance.split_problem(family):
            raise InputError(problem)
        locked = self.catalog.lock.families[family].oof if family in self.catalog.lock.families else {}
        readers: list[_FoldFile] = []
        for typed, fold in self.catalog.oof_files(family).items():
            path = self.catalog.locate(typed)
            read = cache(partial(self._current_oof_bytes, family, typed, locked.get(typed)))
            if self._as_locked and typed in locked:
                read()  # a locked file that is gone is an error, where another is a fold that was not run
            readers.append((path, fold, read))
        table = self._joined(family, DISK.label(self.catalog.locate(oof.file)), oof, readers)
        return self._at_catalog_windows(family, table, [counts_file(path) for path, *_ in readers])

    def _at_catalog_windows(
        self, family: str, table: PredictionTable, paths: Sequence[Path]
    ) -> PredictionTable:
        """Returns the family's predictions at its current `windows`.

        If necessary, they are taken from those that were stored for each window count.
        """
        counts = None
        try:
            sources = {path: path if path.is_file() else self._files.committed(path) for path in paths}
            if files := [open_counts(found, DISK.label(path)) for path, found in sources.items() if found]:
                counts = self._counts[family] = WindowCounts(table, files, self.catalog.competition.findings)
        except InputError as error:
            self.ignored_counts.append(f"{family}'s window counts are ignored: {error.problems[0].message}")
            self.notes.append(self.ignored_counts[-1])
        if counts and family in self.catalog.families:
            return counts.at(self.catalog.families[family].windows)
        if family in self._stale_windows:
            raise InputError(self._stale_windows[family])
        return table

    def _joined(self, name: str, label: str, entry: OofEntry, files: Sequence[_FoldFile]) -> PredictionTable:
        """Reads one file for each fold into one table. Missing or empty files are skipped with a note."""
        parts, absent = [], []
        for path, fold, read in files:
            try:
                parts.append(self._parse(read(), DISK.label(path), name, entry, fold))
            except MissingTableError as error:
                absent.append(error)
        if not parts:
            raise absent[0]
        if absent:
            reasons = "; ".join(error.problems[0].message for error in absent)
            self.notes.append(f"{name} covers only some folds: {reasons}")
        table = concatenate_folds(parts, label)
        for reference in self._usable_references:
            if reference.is_copied_in(table):
                raise InputError(
                    f"{label} holds only labels: its values are those of {reference.label}",
                    help="name the model's own predictions, with `oof: {file, columns}` if need be",
                )
        return table

    def _parse(
        self, data: bytes, label: str, name: str, entry: OofEntry, fold: int | None
    ) -> PredictionTable:
        findings = self.catalog.findings_of(name)
        key = (hashlib.sha256(data).digest(), label, name, entry.model_dump_json(), fold, findings)
        if key not in self._parsed:
            self._parsed[key] = parse_predictions(
                data,
                label,
                self.catalog.competition,
                name,
                entry,
                fold=fold,
                study_folds=self._usable_folds,
                findings=findings,
                may_be_specialist=name in self._loose_tables,
            )
        return self._parsed[key]

    def _current_oof_bytes(self, family: str, typed: str, locked: str | None) -> bytes:
        data = self._files.oof_bytes(self.catalog.locate(typed), locked)
        if problem := self._provenance.table_problem(family, typed, data):
            if self._provenance.table_problem(family, typed, data, apart_from="windows"):
                raise InputError(problem)
            self._stale_windows[family] = problem
        return data
