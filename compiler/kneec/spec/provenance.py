"""Checks that a family's weights, its split and its OOF tables still belong together.

The lock records the split that each set of weights was trained on, and the weights and settings that made
each table. Both records go by file contents, so renaming a file or a family does not hide a change.
"""

import hashlib
import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property

from kneec.base.errors import Problem
from kneec.base.files import DISK
from kneec.base.portable import command_line
from kneec.spec.calculation import calculation, current_sha256, differences, identifiers
from kneec.spec.catalog import Catalog
from kneec.spec.lock_schema import Calculation, LockedFamily, part_name
from kneec_runtime.plan import digest

_LFS_POINTER = re.compile(rb"version \S+\s+oid sha256:([0-9a-f]{64})")
SplitReader = Callable[[str], Mapping[str, int]]
"""Reads a table of folds by its path from the catalog. Raises InputError."""


def table_hashes(data: bytes) -> Iterator[str]:
    """Yields a table's SHA-256, and then its hash with the other line endings, since git may convert them."""
    if pointer := _LFS_POINTER.match(data):
        yield pointer[1].decode()
        return
    yield hashlib.sha256(data).hexdigest()
    converted = data.replace(b"\r\n", b"\n") if b"\r\n" in data else data.replace(b"\n", b"\r\n")
    yield hashlib.sha256(converted).hexdigest()
    if data.startswith(BOM_UTF8):
        yield from table_hashes(data.lstrip(BOM_UTF8))


def rows_digest(data: bytes) -> str:
    """Returns a digest of a table's lines that sorting them does not change."""
    return hashlib.sha256(b"\n".join(sorted(data.removeprefix(BOM_UTF8).splitlines()))).hexdigest()[:16]


class Provenance:
    """The checks that every command applies before it scores a family's table or makes one."""

    def __init__(self, catalog: Catalog, read_split: SplitReader) -> None:
        self._catalog, self._read_split = catalog, cache(read_split)
        self.split_digest = cache(self._split_digest)

    def _split_digest(self, typed: str) -> str:
        """Returns a digest of each study's fold, which ignores the table's order and other columns."""
        return digest(json.dumps(sorted(self._read_split(typed).items())))[:16]

    def split_problem(self, name: str) -> Problem | None:
        """Returns a problem if the family may have trained on studies that the catalog's folds hold out."""
        trained_on, study_folds = self._catalog.entry(name).trained_on, self._catalog.file.study_folds
        if trained_on and study_folds and self.split_digest(trained_on) != self.split_digest(study_folds):
            study, _ = min(self._read_split(trained_on).items() ^ self._read_split(study_folds).items())
            message = f"{name} was trained on another split than {study_folds}: they differ in study {study}"
            help = "its members have seen the studies that your folds hold out"
            return self._problem(name, "trained_on", message, help)
        typed = trained_on or study_folds
        if typed and any(self.split_digest(typed) not in splits for splits in self._locked_splits(name)):
            return self.redrawn_split(name, typed)
        return None

    def redrawn_split(self, name: str, typed: str) -> Problem:
        """Returns the problem for a split that is not the one that the family's weights were locked with."""
        message = f"{typed} is not the split that {name}'s weights were locked with"
        help = f"restore it or train again; if they held out these folds, run `{self._accept('split', name)}`"
        return self._problem(name, "trained_on", message, help)

    def _locked_splits(self, name: str) -> Iterator[Collection[str]]:
        """Yields the splits that the lock records for each of the family's weights that it knows."""
        catalog = self._catalog
        if name not in catalog.families:
            return
        for member in catalog.families[name].members if self._splits_by_weights else ():
            part = member.checkpoint
            weights = f"{current_sha256(catalog, part)}{part_name(part).removeprefix(part.file)}"
            if weights in self._splits_by_weights:
                yield self._splits_by_weights[weights]
        # `run --oof` records the split with its tables, even for weights that were never locked.
        for typed, origin in self._own(name).oof_origins.items():
            is_known = origin.keys() >= {"split", "weights"} and typed in catalog.oof_files(name)
            if is_known and "weights" not in differences(origin, self.table_origin(name, typed)):
                yield origin["split"]

    def table_origin(self, name: str, typed: str, *, as_locked: bool = False) -> Calculation:
        """Returns the weights and settings with which the family's table at `typed` would be made now."""
        catalog = self._catalog
        if name not in catalog.families:
            return {}
        family, fold = catalog.families[name], catalog.oof_files(name)[typed]
        members = [member for member in family.members if member.fold == fold] if fold is not None else None
        return calculation(catalog, family, members or None, as_locked=as_locked)

    def recorded_origins(self, name: str, typed: str, hashes: Collection[str]) -> list[Calculation]:
        """Returns the weights and settings that the lock records for any table with one of these hashes."""
        own = self._own(name)
        if own.oof.get(typed) in hashes:
            return [own.oof_origins.get(typed) or self._implied_origin(name, typed, own)]
        found = [pair for sha256 in hashes for pair in self._origins_by_table.get(sha256, ())]
        oof = self._catalog.oof(name)
        # One file may hold the predictions of several families, each in columns of its own.
        return [origin for owner, origin in found if owner in (name, None) or not (oof and oof.columns)]

    def table_problem(self, name: str, typed: str, data: bytes, apart_from: str = "") -> Problem | None:
        """Returns a problem if this table was made with other weights or settings.

        An unknown table counts as new.
        """
        if not self._catalog.lock.entries:
            return None
        hashes = table_hashes(data)
        first = next(hashes)
        known = [first] if first == self._own(name).oof.get(typed) else [first, *hashes, rows_digest(data)]
        if not any(origins := self.recorded_origins(name, typed, known)):
            return None
        now = self.table_origin(name, typed)
        now.pop(apart_from, None)
        if (trained_on := self._catalog.entry(name).trained_on) and any("split" in o for o in origins):
            now["split"] = [self.split_digest(trained_on)]
        if changed := min((differences(origin, now) for origin in origins), key=len):
            message = f"{name}'s OOF table {typed} is stale: {staleness(changed)}"
            help = f"make it again or, if it still holds, run `{self._accept('oof', name)}`"
            return self._problem(name, "oof", message, help)
        return None

    def sharing_problem(self, name: str) -> Problem | None:
        """Returns a problem if a different model in the catalog names the same OOF table."""
        others = [other for other in self._families_by_table[self._table_key(name)] if other != name]
        if name in self._catalog.families:  # it has a better claim to the table than one without a model
            others = [other for other in others if other in self._catalog.families]
        return next(filter(None, (self.shared_table(name, other) for other in others)), None)

    def shared_table(self, name: str, other: str) -> Problem | None:
        """Returns a problem for two families with equal OOF predictions.

        Returns None if they are the same model.
        """
        catalog = self._catalog
        if {name, other} <= catalog.families.keys():
            both = (calculation(catalog, catalog.families[each], as_locked=True) for each in (name, other))
            if not differences(*both):
                return None
        message = f"{name} and {other} have the same OOF table, but are not the same model"
        if name not in catalog.families:
            message += f": {name} has only OOF"
        return self._problem(name, "oof", message, "give each family its own held-out predictions")

    def _implied_origin(self, name: str, typed: str, own: LockedFamily) -> Calculation:
        """Infers an OOF table's origin from a 0.1.0 lock.

        Such a lock recorded only the weights and geometry beside the table.
        """
        family = self._catalog.families.get(name)
        if family is None or not all(member.checkpoint.sha256 for member in family.members):
            return {}
        weights = self.table_origin(name, typed, as_locked=True)["weights"]
        return {"weights": weights, "geometry": identifiers(own.geometry)}

    def _own(self, name: str) -> LockedFamily:
        return self._catalog.lock.families.get(name) or LockedFamily()

    def _table_key(self, name: str) -> tuple[str, str]:
        oof = self._catalog.oof(name)
        return (os.path.normpath(self._catalog.locate(oof.file)), str(oof.columns)) if oof else (name, "")

    @cached_property
    def _families_by_table(self) -> dict[tuple[str, str], list[str]]:
        families: dict[tuple[str, str], list[str]] = {}
        for name in self._catalog.declared:
            families.setdefault(self._table_key(name), []).append(name)
        return families

    @cached_property
    def _splits_by_weights(self) -> dict[str, set[str]]:
        splits: dict[str, set[str]] = {}
        for entry in self._catalog.lock.entries:
            for weights in entry.weight_identifiers() if entry.split else ():
                splits.setdefault(weights, set()).add(str(entry.split))
        return splits

    @cached_property
    def _origins_by_table(self) -> dict[str, list[tuple[str | None, Calculation]]]:
        """For each table hash, its recorded origins, each with its family or None if the entry is retired."""
        lock = self._catalog.lock
        origins: dict[str, list[tuple[str | None, Calculation]]] = {}
        for owner, entry in [*lock.families.items(), *((None, entry) for entry in lock.retired)]:
            for typed in entry.oof_origins.keys() & entry.oof.keys():
                origin = entry.oof_origins[typed]
                for key in (entry.oof[typed], *origin.get("rows", ())):
                    origins.setdefault(key, []).append((owner, origin))
        return origins

    def _accept(self, what: str, name: str) -> str:
        return command_line("kneec", "lock", f"--accept-{what}", name, DISK.label(self._catalog.path))

    def _problem(self, name: str, key: str, message: str, help: str) -> Problem:
        catalog = self._catalog
        return Problem(message, catalog.document.place(catalog.declared[name].keys(key)), help)


def staleness(aspects: Collection[str]) -> str:
    """Says why a table is stale, given the aspects that have changed."""
    return f"it was made before a change of {' and '.join(aspects)}"
