"""Pins families: hashes their files, proves that each checkpoint loads, and records their tables."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kneec.base.errors import CheckError, InputError, KneecError, Problem, suggest
from kneec.base.file_hashes import remembered_sha256
from kneec.base.files import DISK
from kneec.oof.lock_records import with_entries, write_lock
from kneec.spec.catalog import Catalog, read_catalog
from kneec.spec.catalog_schema import ManifestEntry
from kneec.spec.lock_schema import (
    Lock,
    LockedFamily,
    Pin,
    geometry_of,
    lock_path,
    model_digest,
    model_fingerprint,
    part_name,
)
from kneec.workflows.lock.guards import Guards, copied_weights
from kneec.workflows.lock.manifest import read_manifest
from kneec.workflows.lock.report import LockReport
from kneec.workflows.lock.tables import record_tables
from kneec.workflows.lock.wheels import pin_wheels
from kneec.workflows.run.jobs import require_runtime, run_job
from kneec.workflows.run.weights import obtain, obtain_wheels
from kneec_runtime.plan import Family, Part, Plan
from kneec_runtime.plan.jobs import Inspection, Job


def lock(
    catalog: Catalog,
    families: Collection[str] = (),
    accept_geometry: Collection[str] = (),
    accept_split: Collection[str] = (),
    accept_oof: Collection[str] = (),
) -> LockReport:
    """Locks `families`, or all. One that has a problem keeps its entry, and does not hold up the others."""
    for name in (*families, *accept_geometry, *accept_split, *accept_oof):
        if name not in catalog.declared:
            raise InputError(f"unknown family {name!r}", help=suggest(name, catalog.declared))
    stored, wheels = catalog.lock, pin_wheels(catalog)
    if wheels != stored.wheels:
        catalog = read_catalog(catalog.path, DISK, lock=stored.model_copy(update={"wheels": wheels}))
    locker = _Locker(
        catalog, Guards(catalog, accept_geometry, accept_split), has_new_wheels=wheels != stored.wheels
    )
    for wheel in wheels:
        locker.report.states[wheel] = "unchanged" if wheels[wheel] == stored.wheels.get(wheel) else "locked"
    names = sorted(families or catalog.declared)
    buildable = [name for name in names if name in catalog.families]
    if any(map(locker.is_new_on_kaggle, buildable)):
        require_runtime()  # before gigabytes are downloaded for nothing
    for name in buildable:
        locker.pin(name)
    locker.prove()
    locker.refuse_repeated_members(buildable)
    record_tables(
        catalog, locker.entries, names, locker.report, accept_oof=accept_oof, accept_split=accept_split
    )
    entries = {name: entry for name, entry in locker.entries.items() if families or name in catalog.declared}
    locker.report.written = write_lock(catalog, catalog.lock, entries)
    return locker.report


@dataclass
class _Absent(Exception):
    parts: list[Part]
    whole: bool
    """Whether none of the family's checkpoints is here."""


class _Locker:
    def __init__(self, catalog: Catalog, guards: Guards, *, has_new_wheels: bool) -> None:
        self.catalog = catalog
        self.has_new_wheels = has_new_wheels
        self.guards = guards
        self.report = LockReport(lock_path(catalog.path))
        self.entries = dict(catalog.lock.families)
        self.unproven: dict[str, tuple[Family, LockedFamily]] = {}
        self.paths: dict[Part, Path] = {}
        self.pin_of = cache(lambda path: Pin(sha256=remembered_sha256(path), size=path.stat().st_size))
        self.obtain = cache(lambda part: obtain(catalog, part))
        self.unpinned = read_catalog(catalog.path, DISK, lock=Lock())

    def is_new_on_kaggle(self, name: str) -> bool:
        mount = self.catalog.families[name].members[0].checkpoint.mount
        return not mount.upload and not self._is_locked(name)

    def pin(self, name: str) -> None:
        try:
            self._pin(name)
        except _Absent as absent:
            if absent.whole and self._is_locked(name):
                self.report.states[name] = "kept; its files are not on this machine"
                return
            files = dict.fromkeys(
                os.path.normpath(self.catalog.local_file(p) or p.file) for p in absent.parts
            )
            help = "put the weights there, or lock only what one spec uses with `kneec lock SPEC`"
            self.report.problems.append(Problem(f"{name} has no file {', '.join(files)}", help=help))
        except KneecError as error:
            self.report.problems += error.problems

    def _pin(self, name: str) -> None:
        family, entry = self._listed(name)
        paths = {part: self._path(part) for member in family.members for part in family.parts(member)}
        found = {part: path for part, path in paths.items() if path}
        if absent := [part for part in paths if part not in found]:
            raise _Absent(absent, whole=not any(member.checkpoint in found for member in family.members))
        frozen = family.encoder_weights
        entry = entry.model_copy(
            update={
                "checkpoints": {m.checkpoint.file: self.pin_of(found[m.checkpoint]) for m in family.members},
                "encoder_weights": {frozen.file: self.pin_of(found[frozen])} if frozen else {},
                "extra_files": {
                    p.file: self.pin_of(found[p]) for m in family.members for _, p in m.extra_files
                },
                "geometry": geometry_of(self.catalog.groups[family.group].input, family.resolution),
                "model": model_digest(family),
                "model_fingerprint": model_fingerprint(family),
                "stages": {part_name(member.checkpoint): "" for member in family.members},
            }
        )
        self.guards.checked(
            name, entry
        )  # before the files are loaded, and again once their tensors are known
        former = self.entries.get(name, LockedFamily())
        if former.weights and _declared_part(entry) == _declared_part(former) and not self.has_new_wheels:
            self.entries[name] = self.guards.checked(name, former)
            self.report.states[name] = "unchanged"
        else:
            self.unproven[name] = family, entry
            self.paths |= found

    def prove(self) -> None:
        if not self.unproven:
            return
        families = tuple(family for family, _ in self.unproven.values())
        groups = tuple(self.catalog.groups.values())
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
                    wheels=obtain_wheels(self.catalog),
                )
            )
        except KneecError as error:
            raise type(error)(*self.report.problems, *error.problems) from None
        for name, reason in result.errors.items():
            self.report.problems.append(Problem(reason, self.catalog.document.place(("families", name))))
        for name, inspection in result.inspections.items():
            try:
                self._accept(*self.unproven[name], inspection)
            except CheckError as error:
                self.report.problems += error.problems

    def refuse_repeated_members(self, names: list[str]) -> None:
        earlier = self.catalog.lock.families
        for name, problem in copied_weights(with_entries(self.catalog, self.entries), self.unproven).items():
            if name in names:
                self.report.problems.append(problem)
                self.report.states.pop(name, None)
                del self.entries[name]
                self.entries |= {name: earlier[name]} if name in earlier else {}

    def _path(self, part: Part) -> Path | None:
        """Parts that differ only in their key are one file, and one download."""
        return self.obtain(part.model_copy(update={"key": None}))

    def _is_locked(self, name: str) -> bool:
        pinned = all(member.checkpoint.sha256 for member in self.catalog.families[name].members)
        return pinned and self.catalog.lock_conflict(name) is None

    def _listed(self, name: str) -> tuple[Family, LockedFamily]:
        """The family without pins, its manifest read if it has one."""
        family, typed = self.unpinned.families[name], self.catalog.entry(name).checkpoints
        if not isinstance(typed, ManifestEntry):
            return family, LockedFamily()
        manifest = family.members[0].checkpoint.model_copy(update={"file": typed.manifest})
        if (path := self._path(manifest)) is None:
            raise _Absent([manifest], whole=True)
        listed = read_manifest(path, typed.count, family, self.catalog.groups[family.group].input)
        entry = LockedFamily(manifests={typed.manifest: listed})
        relisted = read_catalog(self.catalog.path, DISK, lock=Lock(families={name: entry}))
        if relisted.document.problems:
            raise CheckError(*relisted.document.problems)
        return relisted.families[name], entry

    def _accept(self, family: Family, entry: LockedFamily, inspection: Inspection) -> None:
        stages = {part_name(m.checkpoint): " ".join(inspection.stages[m.name]) for m in family.members}
        former = self.entries.get(family.name, entry)
        weights = {part_name(m.checkpoint): inspection.weights[m.name] for m in family.members}
        update = {"compute": inspection.compute, "stages": stages, "weights": weights}
        tables = {"oof": former.oof, "oof_origins": former.oof_origins}
        self.entries[family.name] = self.guards.checked(family.name, entry.model_copy(update=update | tables))
        gmac = sum(inspection.compute.stage_gmac)
        self.report.say(family.name, f"locked; {len(stages)} loaded strictly, {gmac:.3g} GMAC an image")
        for taken in dict.fromkeys(words for member in inspection.taken.values() for words in member):
            self.report.say(family.name, f"took {taken}")
        # A source on Kaggle can get a new version without the user's knowing.
        old, new = (pins.checkpoints | pins.encoder_weights | pins.extra_files for pins in (former, entry))
        if changed := [file for file, pin in new.items() if old.get(file, pin) != pin]:
            self.report.say(family.name, f"new contents: {', '.join(changed)}")


def _declared_part(entry: LockedFamily) -> tuple[Mapping[str, object], Iterable[str]]:
    found = {"compute", "stages", "weights", "split", "oof", "oof_origins"}
    return entry.model_dump(exclude=found), entry.stages.keys()
