"""Records in the lock which weights and settings made each OOF table, and writes the lock."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

from kneec.base.errors import InputError, Problem
from kneec.base.files import DISK
from kneec.base.writing import write_file
from kneec.spec.calculation import current_sha256, differences
from kneec.spec.catalog import Catalog, read_catalog
from kneec.spec.lock_schema import Calculation, Lock, LockedFamily, lock_path, read_lock
from kneec.spec.provenance import Provenance, rows_digest, table_hashes


def read_split(catalog: Catalog, typed: str) -> dict[str, int]:
    """Reads each study's fold from a table, given its path relative to the catalog."""
    from kneec.oof.bank.tables import read_folds  # It loads numpy, which most tasks need not wait for.

    return read_folds(catalog.locate(typed), catalog.competition)


def provenance_of(catalog: Catalog) -> Provenance:
    """Returns the catalog's Provenance, reading splits from disk."""
    return Provenance(catalog, partial(read_split, catalog))


def split_digest(catalog: Catalog, provenance: Provenance, name: str) -> str | None:
    """Returns the digest of the family's `trained_on` table, or None if it has none on this machine."""
    typed = catalog.entry(name).trained_on
    return provenance.split_digest(typed) if typed and catalog.locate(typed).is_file() else None


def with_entries(catalog: Catalog, entries: Mapping[str, LockedFamily]) -> Catalog:
    """Reads the catalog again as if these entries were its lock's."""
    return read_catalog(catalog.path, DISK, lock=catalog.lock.model_copy(update={"families": dict(entries)}))


@dataclass
class TableRecords:
    """The result of recording one family's OOF tables: its new lock entry, and anything that is wrong."""

    entry: LockedFamily
    stale: list[str] = field(default_factory=list)
    """The aspects of the family, such as its weights, that have changed since its tables were made."""
    problem: Problem | None = None


class TableRecorder:
    """Records OOF tables in lock entries.

    `before` is the catalog with its old lock, and `now` with the new.
    """

    def __init__(self, before: Catalog, now: Catalog) -> None:
        self._catalog, self._before, self._now = now, provenance_of(before), provenance_of(now)
        self._owners: dict[tuple[str, str], str] = {}

    def record(self, name: str, *, accept_all: bool = False, accepted: Collection[str] = ()) -> TableRecords:
        """Records a family's tables, ignoring changes in the `accepted` aspects.

        A missing table keeps its record.
        """
        catalog, oof = self._catalog, self._catalog.oof(name)
        entry, problem = catalog.lock.families.get(name, LockedFamily()), self._now.sharing_problem(name)
        hashes, origins, stale = {}, {}, []
        for typed in catalog.oof_files(name):
            path, locked = catalog.locate(typed), entry.oof.get(typed)
            data = path.read_bytes() if path.is_file() else None
            forms = list(table_hashes(data)) if data is not None else [locked] if locked else []
            if not forms:
                continue
            hashes[typed] = locked if locked and locked in forms else forms[0]
            now = self._origin(name, typed)
            rows = [rows_digest(data)] if data else []
            recorded = [] if accept_all else self._before.recorded_origins(name, typed, forms + rows)
            then = min(recorded, key=lambda origin: len(differences(origin, now)), default={})
            changed = [aspect for aspect in differences(then, now) if aspect not in accepted]
            # A stale table keeps its origin, and a current one keeps what cannot be seen from this machine.
            if origin := then if changed else then | now:
                origins[typed] = ({"rows": rows} if rows else {}) | origin
            stale += changed
        # All of a family's files together, since the files of a fold that was never run may be equal.
        owner = self._owners.setdefault((" ".join(hashes.values()) or name, str(oof and oof.columns)), name)
        if problem := problem or (self._now.shared_table(name, owner) if owner != name else None):
            return TableRecords(entry, problem=problem)
        if set(stale) == {"windows"} and _has_stored_count(catalog, name):
            stale = []
        update = {"oof": hashes, "oof_origins": origins}
        return TableRecords(entry.model_copy(update=update), list(dict.fromkeys(stale)))

    def _origin(self, name: str, typed: str) -> Calculation:
        catalog, origin = self._catalog, self._now.table_origin(name, typed)
        members = catalog.families[name].members if name in catalog.families else ()
        if not all(current_sha256(catalog, member.checkpoint) for member in members):
            del origin["weights"]  # they are neither here nor locked
        if split := split_digest(catalog, self._now, name):
            origin["split"] = [split]
        return origin


def _has_stored_count(catalog: Catalog, name: str) -> bool:
    """Whether the counts beside the family's table include the `windows` that it has now."""
    from kneec.oof.bank.store import TableStore  # It loads numpy.

    try:
        return TableStore(catalog).window_counts(name) is not None
    except InputError:
        return False


def record_new_tables(catalog: Catalog, names: Collection[str]) -> None:
    """Ties the tables that a run has just written to the weights and settings that it ran."""
    recorder = TableRecorder(catalog, catalog)
    lock = read_lock(catalog.path, DISK)  # again, since `kneec lock` may have changed it during a long run
    entries = dict(lock.families)
    for name in filter(catalog.oof, names):
        tables = recorder.record(name, accept_all=True).entry
        update = {"oof": tables.oof, "oof_origins": tables.oof_origins}
        entries[name] = entries.get(name, tables).model_copy(update=update)
    write_lock(catalog, lock, entries)


def write_lock(catalog: Catalog, former: Lock, entries: Mapping[str, LockedFamily]) -> bool:
    """Writes the lock if it has changed, and returns whether it has.

    Weights and tables that no entry uses any longer move to the lock's `retired` list.
    """
    weights = {identifier for entry in entries.values() for identifier in entry.weight_identifiers()}
    tables = {sha256 for entry in entries.values() for sha256 in entry.oof.values()}
    remains = (_retired_part(entry, weights, tables) for entry in former.entries)
    retired = [entry for entry in remains if entry != LockedFamily()]
    text = former.model_copy(update={"families": dict(entries), "retired": retired}).text()
    if is_changed := text != read_lock(catalog.path, DISK).text():
        write_file(lock_path(catalog.path), text)
    return is_changed


def _retired_part(entry: LockedFamily, weights: set[str], tables: set[str]) -> LockedFamily:
    """Returns what must be remembered of an old entry: the weights and tables that are no longer in use."""
    gone = {typed: sha256 for typed, sha256 in entry.oof.items() if sha256 not in tables}
    origins = {typed: origin for typed, origin in entry.oof_origins.items() if typed in gone}
    remains = LockedFamily(oof={typed: gone[typed] for typed in origins}, oof_origins=origins)
    parts = {p: file for p, file in entry.part_files() if entry.file_identifier(p, file) not in weights}
    if not parts:
        return remains
    return remains.model_copy(
        update={
            "checkpoints": {file: entry.checkpoints[file] for file in parts.values()},
            "geometry": entry.geometry,
            "stages": dict.fromkeys(parts, ""),
            "weights": {
                p: found for p, found in entry.weights.items() if p in parts and found not in weights
            },
            "split": entry.split,
        }
    )
