"""Loads a spec and resolves it into the Plan."""

import re
from dataclasses import dataclass
from pathlib import Path

from kneec.base.errors import CheckError, InputError, Problem
from kneec.base.files import DISK, FileSystem
from kneec.base.text import counted
from kneec.base.yaml_document import Document
from kneec.spec.blends import resolve_blends
from kneec.spec.calculation import repeated_members
from kneec.spec.catalog import Catalog, read_catalog
from kneec.spec.lock_conflicts import lock_conflict, retired_geometry_problem
from kneec.spec.spec_files import is_catalog
from kneec.spec.spec_schema import SLUG, SLUG_RULE, SpecFile
from kneec.spec.windows import windows_problem, with_windows
from kneec_runtime.plan import Blend, Family, Plan, family_shares
from kneec_runtime.plan.accelerator import DEFAULT_ACCELERATOR


@dataclass(frozen=True)
class Spec:
    """A valid spec with its catalog.

    It can always be scored, and `plan` checks whether it can also be built.
    """

    document: Document
    file: SpecFile
    catalog: Catalog
    blends: tuple[Blend, ...]

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def name(self) -> str:
        """The kernel's name: the spec's `name` key, or else one made from its file name."""
        return self.file.name or re.sub(r"[_ .-]+", "-", self.path.stem.lower()).strip("-")

    @property
    def family_names(self) -> list[str]:
        return list(family_shares(self.blends))

    @property
    def partial_families(self) -> dict[str, list[int]]:
        """The families of which only some members run, each with the numbers of those members."""
        typed = sorted(self.file.members.items())
        return {name: sorted(own) for name, own in typed if len(own) < self.catalog.member_count(name)}

    def require_coverage(self) -> None:
        """Raises InputError if a finding has no member. Such a spec can be scored, but not submitted."""
        pairs = zip(self.catalog.competition.findings, self.blends[-1].covers, strict=True)
        if lacking := [finding for finding, is_covered in pairs if not is_covered]:
            message = f"no member of {self.name} predicts {', '.join(lacking)}"
            help = "a submission needs every finding; give weight to a family that predicts these"
            raise InputError(Problem(message, self.document.place(("families",)), help))

    def declared_plan(self) -> Plan:
        """Returns the Plan without the checks of `plan`.

        Raises InputError if a family has only an OOF table.
        """
        names = self.family_names
        if problems := [self._only_oof(name) for name in names if name not in self.catalog.families]:
            raise InputError(*problems)
        return self.partial_plan()

    def partial_plan(self) -> Plan:
        """Returns a Plan that is for display only.

        A family that has nothing but an OOF table appears only in its blends.
        """
        families = tuple(self._family(name) for name in self.family_names if name in self.catalog.families)
        plan = Plan(
            name=self.name,
            competition=self.catalog.competition,
            groups=tuple(self.catalog.groups[name] for name in sorted({f.group for f in families})),
            families=families,
            blends=self.blends,
            cap=self.file.cap or self.catalog.competition.limit_minutes,
            trial=self.file.trial,
            max_failed=self.file.max_failed,
            accelerator=self.catalog.profile.accelerator or DEFAULT_ACCELERATOR,
        )
        return self.catalog.user_code.attach(plan)

    def plan(self) -> Plan:
        """Returns the spec's Plan.

        Raises KneecError if it cannot run on Kaggle or disagrees with the lock.
        """
        plan = self.declared_plan()
        problems = self.catalog.user_code.problems(plan)
        if not re.fullmatch(SLUG, plan.name):
            message = f"the file's name gives the kernel name {plan.name!r}, which Kaggle does not allow"
            problems.append(Problem(message, self.document.place(()), f"set `name`: {SLUG_RULE}"))
        conflicts = [
            problem for f in plan.steps_and_families if (problem := lock_conflict(self.catalog, f.name))
        ]
        conflicts += filter(None, (retired_geometry_problem(self.catalog, f) for f in plan.families))
        conflicts += list(repeated_members(self.catalog, plan.families).values())[:1]
        if problems or conflicts:
            raise (InputError if problems else CheckError)(*problems, *conflicts)
        return plan

    def _only_oof(self, name: str) -> Problem:
        return Problem(
            f"{name} has only OOF predictions, so it can be scored but not built",
            self.catalog.document.place(("families", name)),
            f"give it an input, a model and checkpoints, or take it out of {self.document.label}",
        )

    def _family(self, name: str) -> Family:
        family = self.catalog.families[name]
        if numbers := sorted(self.file.members.get(name, ())):
            family = family.model_copy(update={"members": tuple(family.members[n] for n in numbers)})
        return with_windows(family, self.file.windows.get(name, family.windows))


def load_spec(
    path: Path | str, files: FileSystem = DISK, catalogs: dict[Path, Catalog] | None = None
) -> Spec:
    """Loads and checks a spec and its catalog. Raises InputError with every problem in either.

    `catalogs` is a cache: specs that are loaded with the same one read each catalog once.
    """
    document = Document(Path(path), files)
    if is_catalog(document):
        help = "a spec lists some of its families, as in `families: [a, b]`, and has a `reducer`"
        raise InputError(f"{document.label} is a catalog, not a spec", help=help)
    file = document.validate(SpecFile, {"families": [], "reducer": "prob"})
    if document.is_faulty("catalog"):
        raise InputError(*document.problems)
    catalogs = {} if catalogs is None else catalogs
    named = document.path.parent / file.catalog
    try:
        catalog = catalogs.get(named) or read_catalog(named, files, document.place(("catalog",)))
    except InputError as error:
        raise InputError(*document.problems, *error.problems) from None
    catalogs[named] = catalog
    spec = Spec(document, file, catalog, resolve_blends(document, file, catalog))
    _check_windows(spec)
    _check_members(spec)
    limit = catalog.competition.limit_minutes
    if file.cap and file.cap > limit:
        help = "lower it; to build a plan that may not finish, set `trial: true`"
        document.report(("cap",), f"`cap` must be at most {limit:g} minutes, not {file.cap:g}", help)
    if document.problems or catalog.document.problems:
        raise InputError(*_in_file_order(document), *_in_file_order(catalog.document))
    return spec


def _is_in_ensemble(spec: Spec, key: str, name: str) -> bool:
    """Whether a family named under `windows` or `members` is valid and in the spec. Reports it if not."""
    catalog, keys = spec.catalog, (key, name)
    used = spec.family_names if spec.blends else catalog.document.names("families")
    if name in catalog.declared and name not in used:
        spec.document.report(keys, f"{name} is not in this ensemble", "take this line out", at_key=True)
        return False
    return spec.document.known(keys, "family", name, used, at_key=True) and name in catalog.declared


def _check_members(spec: Spec) -> None:
    for name, numbers in spec.file.members.items():
        if not _is_in_ensemble(spec, "members", name):
            continue
        if name not in spec.catalog.families and spec.catalog.document.problems:
            continue  # Its members cannot be counted until the catalog is corrected.
        count = spec.catalog.member_count(name)
        for index, number in enumerate(numbers):
            keys = ("members", name, index)
            if number >= count:
                help = f"it has {counted(count, 'member')}, counted from 0"
                spec.document.report(keys, f"{name} has no member {number}", help)
            elif number in numbers[:index]:
                spec.document.report(keys, f"{name}/{number} is listed twice", "list each member once")


def _check_windows(spec: Spec) -> None:
    catalog = spec.catalog
    for name, count in spec.file.windows.items():
        keys = ("windows", name)
        if _is_in_ensemble(spec, "windows", name) and name in catalog.families:
            family = catalog.families[name]
            if problem := windows_problem(count, family.model.feed, catalog.groups[family.group].input):
                spec.document.report(keys, problem)


def _in_file_order(document: Document) -> list[Problem]:
    return sorted(document.problems, key=lambda p: (p.place.line, p.place.column) if p.place else (0, 0))
