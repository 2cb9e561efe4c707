"""Loads a catalog with its lock, competition and profile."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kneec.base.errors import InputError, Place, Problem
from kneec.base.files import DATA, DISK, FileSystem
from kneec.base.yaml_document import Document
from kneec.spec.catalog_schema import CatalogFile, FamilyEntry
from kneec.spec.families import resolve_family
from kneec.spec.findings import declared_findings
from kneec.spec.inheritance import DeclaredFamily, resolve_inheritance
from kneec.spec.inputs import InputResolver, declared_steps
from kneec.spec.lock_schema import (
    Lock,
    LockedFamily,
    read_lock,
)
from kneec.spec.members import FOLD
from kneec.spec.model_schema import ManifestEntry
from kneec.spec.profile_schema import Profile
from kneec.spec.spec_files import has_reducer
from kneec.spec.table_schema import OofEntry, ReferenceEntry
from kneec.spec.user_code import CODE_SOURCE, WHEEL_SOURCE, UserCode
from kneec_runtime.plan import Competition, Family, Frozen, Group, Input, Part

_BUILT_IN_PROFILE = "t4_profile.yaml"


@dataclass(frozen=True)
class Catalog:
    """A loaded catalog: its families, inputs and learned steps, with its lock, competition and profile."""

    document: Document
    file: CatalogFile
    competition: Competition
    profile: Profile
    lock: Lock
    declared: Mapping[str, DeclaredFamily]
    """Every family as it was written, with `like` resolved. It includes those that have only an OOF table."""
    families: Mapping[str, Family]
    """The families that can be built.

    Equal inputs are merged into one group, under the first of their names.
    """
    groups: Mapping[str, Group]
    user_code: UserCode
    declared_steps: Mapping[str, DeclaredFamily]
    steps: Mapping[str, Family]
    """The learned steps, each after those that it follows. They are locked as families are."""

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def kaggle_profile(self) -> Profile:
        """The profile that estimates a submission's run time.

        It is the catalog's profile if that is for Kaggle's machine, and otherwise the built-in one.
        """
        return self.profile if self.profile.accelerator else built_in_profile()

    def locate(self, typed: str) -> Path:
        """Returns the path of a file that the catalog names, which is relative to the catalog's folder."""
        return self.path.parent / os.path.expanduser(typed)  # noqa: PTH111 (pathlib raises on `~$labels.csv`)

    def declaration(self, name: str) -> DeclaredFamily:
        """Returns the declaration of the family or learned step with this name."""
        return self.declared.get(name) or self.declared_steps[name]

    def model(self, name: str) -> Family:
        """Returns the buildable family or learned step with this name."""
        return self.families.get(name) or self.steps[name]

    def entry(self, name: str) -> FamilyEntry:
        """Returns the catalog entry of a family or learned step, including the keys that it inherits."""
        return self.declaration(name).entry

    def findings_of(self, family: str) -> tuple[str, ...]:
        """Returns the findings that a family predicts, in the order of its outputs."""
        typed, findings = family in self.declared and self.entry(family).findings, self.competition.findings
        return declared_findings(typed or (), findings) or findings

    def member_count(self, family: str) -> int:
        """Returns a family's number of members. For one with only an OOF table, that is its `folds`, or 1."""
        if family in self.families:
            return len(self.families[family].members)
        return (family in self.declared and self.entry(family).folds) or 1

    def local_file(self, part: Part) -> Path | None:
        """Returns a part's path in its source's `local` folder, or None if the source has none."""
        if part.source in (WHEEL_SOURCE, CODE_SOURCE):
            return self.user_code.local_file(part)
        folder = self.file.sources[part.source].local
        return self.locate(folder) / part.file if folder else None

    def oof(self, family: str) -> OofEntry | None:
        """Returns the family's `oof` key as an OofEntry, or None if it has none."""
        typed = self.entry(family).oof
        return OofEntry(file=typed) if isinstance(typed, str) else typed

    def oof_files(self, family: str) -> dict[str, int | None]:
        """Returns the family's OOF files, relative to the catalog, each with its fold.

        The fold is None for a file that holds all folds.
        """
        entry, oof = self.entry(family), self.oof(family)
        if oof is None or FOLD not in oof.file:
            return {oof.file: None} if oof else {}
        members = self.families[family].members if family in self.families else ()
        folds = sorted({m.fold for m in members if m.fold is not None}) or range(entry.folds or 5)
        return {oof.file.replace(FOLD, str(fold)): fold for fold in folds}

    @property
    def references(self) -> dict[str, ReferenceEntry]:
        typed = self.file.references.items()
        return {
            name: ReferenceEntry(file=entry) if isinstance(entry, str) else entry for name, entry in typed
        }

    @property
    def primary(self) -> list[str]:
        """The names of the references that make the primary score, by default all of them."""
        return list(dict.fromkeys(self.file.primary or self.file.references))

    def awaits_manifest(self, name: str) -> bool:
        """Whether the family's file names are still unknown, because `lock` has not read its manifest."""
        has_manifest = isinstance(self.entry(name).checkpoints, ManifestEntry)
        return has_manifest and self.families[name].members[0].checkpoint.sha256 is None


def load_catalog(path: Path | str, files: FileSystem = DISK) -> Catalog:
    """Loads and checks a catalog. Raises InputError with every problem in it."""
    catalog = read_catalog(Path(path), files)
    if catalog.document.problems:
        raise InputError(*catalog.document.problems)
    return catalog


def read_catalog(
    path: Path, files: FileSystem, named_at: Place | None = None, lock: Lock | None = None
) -> Catalog:
    """Loads the valid parts of a catalog, and leaves the problems of the rest in `document.problems`."""
    document = Document(path, files, named_at)
    if has_reducer(document):
        raise InputError(Problem(f"{document.label} is a spec, not a catalog", named_at))
    file = document.validate(CatalogFile, {"families": {}})
    try:
        competition = _data_file(document, "competition", file.competition, "rsna_knee.yaml", Competition)
        profile = _data_file(document, "profile", file.profile, _BUILT_IN_PROFILE, Profile)
        lock = lock or read_lock(path, files)
    except InputError as error:
        raise InputError(*document.problems, *error.problems) from None
    for index, name in enumerate(file.primary or ()):
        document.known(("primary", index), "reference", name, document.names("references"))
    declared = resolve_inheritance(document, file.families)
    steps = declared_steps(document, file)
    user_code = UserCode(document, file, declared | steps, lock)
    plugins, findings, locked = user_code.plugins, competition.findings, lock.families

    def resolve(family: DeclaredFamily, inputs: Mapping[str, Input]) -> Family | None:
        entry = locked.get(family.name) or LockedFamily()
        return resolve_family(document, family, file, inputs, findings, entry, plugins)

    inputs = InputResolver(document, file, plugins)
    inputs.add_steps(steps, resolve)
    parents_first = (resolve(family, inputs.settings) for family in declared.values())
    resolved = sorted(filter(None, parents_first), key=lambda family: family.name)
    group_of = inputs.groups(resolved, lock)

    windows = {family.name: family.windows for family in resolved}

    def in_its_group(family: Family) -> Family:
        priced = declared[family.name].typed_in.get("seconds_per_study") if family.name in declared else None
        scale = family.windows / windows[priced] if priced and family.windows and windows.get(priced) else 1.0
        group, compiled = group_of[family.group].name, profile.compiles(family)
        return family.model_copy(update={"group": group, "compiled": compiled, "seconds_scale": scale})

    return Catalog(
        document,
        file,
        competition,
        profile,
        lock,
        declared,
        {family.name: in_its_group(family) for family in resolved},
        {group.name: group for group in group_of.values()},
        user_code,
        steps,
        {name: in_its_group(step) for name, step in inputs.steps.items()},
    )


def _data_file[Data: Frozen](
    document: Document, key: str, typed: str | None, default: str, model: type[Data]
) -> Data:
    if typed:
        return Document(document.path.parent / typed, document.files, document.place((key,))).load(model)
    value = _built_in(default, model)
    assert isinstance(value, model)
    return value


@cache
def _built_in(name: str, model: type[Frozen]) -> Frozen:
    return Document(DATA / name, DISK).load(model)


def built_in_profile() -> Profile:
    """Returns the profile of Kaggle's machine that ships with kneec."""
    profile = _built_in(_BUILT_IN_PROFILE, Profile)
    assert isinstance(profile, Profile)
    return profile
