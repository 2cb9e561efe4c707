"""Updates the lock: hashes each family's files, test-loads its checkpoints and records its OOF tables."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from kneec.base.errors import CheckError, InputError, KneecError, Problem, suggest
from kneec.base.files import DISK
from kneec.oof.lock_records import with_entries, write_lock
from kneec.spec.catalog import Catalog, read_catalog
from kneec.spec.lock_conflicts import lock_conflict
from kneec.spec.lock_schema import (
    LockedFamily,
    lock_path,
    part_name,
)
from kneec.workflows.lock.guards import WeightGuards, copied_weights
from kneec.workflows.lock.measuring import PHANTOM_HELP, RealStudies, describe_measurements, with_measurements
from kneec.workflows.lock.pinning import AbsentFiles, Pinner
from kneec.workflows.lock.report import LockReport
from kneec.workflows.lock.tables import record_tables
from kneec.workflows.lock.wheels import pin_wheels
from kneec.workflows.run.jobs import require_runtime, run_job
from kneec.workflows.run.weights import locate_wheels
from kneec_runtime.plan import Family, Part, Plan
from kneec_runtime.plan.jobs import Inspection, Job


def lock(
    catalog: Catalog,
    families: Collection[str] = (),
    accept_geometry: Collection[str] = (),
    accept_split: Collection[str] = (),
    accept_oof: Collection[str] = (),
    data: RealStudies | None = None,
) -> LockReport:
    """Locks the named families, or all of them, together with their learned steps.

    A family that has a problem keeps its old entry, and does not stop the others.
    """
    known = [*catalog.declared, *catalog.steps]
    for name in (*families, *accept_geometry, *accept_split, *accept_oof):
        if name not in known:
            raise InputError(f"unknown family {name!r}", help=suggest(name, known))
    stored, wheels = catalog.lock, pin_wheels(catalog)
    if wheels != stored.wheels:
        catalog = read_catalog(catalog.path, DISK, lock=stored.model_copy(update={"wheels": wheels}))
    locker = _Locker(
        catalog,
        WeightGuards(catalog, accept_geometry, accept_split),
        data,
        has_new_wheels=wheels != stored.wheels,
    )
    for wheel in wheels:
        locker.report.states[wheel] = "unchanged" if wheels[wheel] == stored.wheels.get(wheel) else "locked"
    names = sorted(catalog.declared.keys() & (families or known))
    buildable = [name for name in names if name in catalog.families]
    wanted = {*(families or known), *(s.name for name in buildable for s in locker.pinner.steps_before(name))}
    models = [*(name for name in catalog.steps if name in wanted), *buildable]
    if any(map(locker.is_new_on_kaggle, models)):
        require_runtime()  # before gigabytes are downloaded for nothing
    for name in models:
        locker.pin(name, is_whole_catalog=not families)
    locker.prove()
    locker.refuse_repeated_members(buildable)
    record_tables(
        catalog, locker.entries, names, locker.report, accept_oof=accept_oof, accept_split=accept_split
    )
    entries = {name: entry for name, entry in locker.entries.items() if families or name in known}
    locker.report.written = write_lock(catalog, catalog.lock, entries)
    return locker.report


class _Locker:
    """The state of one `kneec lock`. Call `pin` for each family, and then `prove` once."""

    def __init__(
        self, catalog: Catalog, guards: WeightGuards, data: RealStudies | None, *, has_new_wheels: bool
    ) -> None:
        self.catalog = catalog
        self.has_new_wheels = has_new_wheels
        self.guards, self.data, self.pinner = guards, data, Pinner(catalog)
        self.report = LockReport(lock_path(catalog.path))
        self.entries = dict(catalog.lock.families)
        self.unproven: dict[str, tuple[Family, LockedFamily]] = {}
        self.paths: dict[Part, Path] = {}

    def is_new_on_kaggle(self, name: str) -> bool:
        mount = self.catalog.model(name).members[0].checkpoint.mount
        return not mount.upload and not self._is_locked(name)

    def pin(self, name: str, *, is_whole_catalog: bool) -> None:
        """Hashes a family's files, and queues it for `prove` if it is new or has changed."""
        try:
            self._pin(name)
        except AbsentFiles as absent:
            if absent.whole and self._is_locked(name):
                self.report.states[name] = "kept; its files are not on this machine"
                return
            files = dict.fromkeys(
                os.path.normpath(self.catalog.local_file(p) or p.file) for p in absent.parts
            )
            help = "put the weights there, or correct `source` and `checkpoints` in the catalog"
            if is_whole_catalog:
                help += "; to lock only what one spec uses, run `kneec lock SPEC`"
            self.report.problems.append(
                Problem(f"{name} cannot be locked, because it has no file {', '.join(files)}", help=help)
            )
        except KneecError as error:
            self.report.problems += error.problems

    def _pin(self, name: str) -> None:
        family, entry = self.pinner.pinned(name)
        # Checked now to fail early, and again in `_accept` once the tensors are known.
        self.guards.checked(name, entry)
        former = self.entries.get(name, LockedFamily())
        is_unchanged = former.weights and _declared_part(entry) == _declared_part(former)
        needs_measuring = family.takes_arrays and (
            self.data or not (former.measured or family.seconds_per_study)
        )
        if is_unchanged and not (self.has_new_wheels or needs_measuring):
            self.entries[name] = self.guards.checked(name, former)
            self.report.states[name] = "unchanged"
        else:
            for needed in (*(self.pinner.steps_before(name) if family.takes_arrays else ()), family):
                self.paths |= self.pinner.paths(needed)
            self.unproven[name] = family, entry

    def prove(self) -> None:
        """Loads the checkpoints of all queued families in one subprocess, and records those that load."""
        if not self.unproven:
            return
        families = tuple(family for family, _ in self.unproven.values())
        groups = tuple(self.pinner.catalog.groups.values())
        plan = Plan(
            name="lock",
            competition=self.catalog.competition,
            groups=groups,
            families=families,
            blends=(),
            cap=0,
            wheels=self.catalog.user_code.wheel_parts(),
        )
        try:
            result = run_job(
                Job(
                    kind="inspect",
                    plan=plan,
                    paths=tuple(self.paths.items()),
                    wheels=locate_wheels(self.catalog),
                    data=self.data.folder if self.data else Path(),
                    count=self.data.count if self.data else 0,
                )
            )
        except KneecError as error:
            raise type(error)(*self.report.problems, *error.problems) from None
        for name, reason in result.errors.items():
            place = self.catalog.document.place(self.catalog.declaration(name).own_keys)
            help = PHANTOM_HELP if name in result.failed_on_phantom else None
            self.report.problems.append(Problem(reason, place, help))
        for name, inspection in result.inspections.items():
            try:
                self._accept(*self.unproven[name], inspection)
            except CheckError as error:
                self.report.problems += error.problems

    def refuse_repeated_members(self, names: list[str]) -> None:
        """Reports each of these families that duplicates another's member, and restores its earlier entry."""
        earlier = self.catalog.lock.families
        for name, problem in copied_weights(with_entries(self.catalog, self.entries), self.unproven).items():
            if name in names:
                self.report.problems.append(problem)
                self.report.states.pop(name, None)
                del self.entries[name]
                self.entries |= {name: earlier[name]} if name in earlier else {}

    def _is_locked(self, name: str) -> bool:
        pinned = all(member.checkpoint.sha256 for member in self.catalog.model(name).members)
        return pinned and lock_conflict(self.catalog, name) is None

    def _accept(self, family: Family, entry: LockedFamily, inspection: Inspection) -> None:
        stages = {part_name(m.checkpoint): " ".join(inspection.stages[m.name]) for m in family.members}
        former = self.entries.get(family.name, entry)
        weights = {part_name(m.checkpoint): inspection.weights[m.name] for m in family.members}
        entry = with_measurements(family, entry, inspection, former)
        update = {"stages": stages, "weights": weights}
        tables = {"oof": former.oof, "oof_origins": former.oof_origins}
        self.entries[family.name] = self.guards.checked(family.name, entry.model_copy(update=update | tables))
        measured = describe_measurements(entry, inspection)
        self.report.say(family.name, f"locked; {len(stages)} loaded strictly, {measured}")
        for taken in dict.fromkeys(words for member in inspection.taken.values() for words in member):
            self.report.say(family.name, f"took {taken}")
        # A source on Kaggle can get a new version without the user's knowing.
        old, new = (pins.checkpoints | pins.encoder_weights | pins.extra_files for pins in (former, entry))
        if changed := [file for file, pin in new.items() if old.get(file, pin) != pin]:
            self.report.say(family.name, f"these files have new contents: {', '.join(changed)}")


def _declared_part(entry: LockedFamily) -> tuple[Mapping[str, object], Iterable[str]]:
    """Returns the part of a lock entry that comes from the catalog and the file hashes, not from loading."""
    found = {"compute", "measured", "input_size", "stages", "weights", "split", "oof", "oof_origins"}
    return entry.model_dump(exclude=found), entry.stages.keys()
