"""Reads one side of a diff: a spec on disk or at a git revision, which may be absent or invalid."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kneec.base.errors import InputError, Problem, closest_match
from kneec.base.files import DISK, FileSystem, exists
from kneec.base.git import Repository, Revision
from kneec.cost.estimate import Cost
from kneec.render.buildable import BuildCheck, check_build
from kneec.spec.catalog import Catalog
from kneec.spec.spec import Spec, load_spec
from kneec.spec.spec_files import specs_in
from kneec_runtime.plan import Blend, Family, Group, Input, Plan, family_shares

# A revision may hold a colon only in braces, as in `main@{yesterday 18:00}`.
_AT_REVISION = re.compile(r"((?:[^:{]|\{[^}]*\})+):(.+)", re.DOTALL)

FindingWeights = dict[str, float]
"""A source's weight in each finding, without the findings in which it is zero."""


@dataclass(frozen=True)
class DiffSide:
    """The old or the new spec of a diff. `spec` and `plan` are None if it is absent or invalid."""

    label: str
    path: Path
    spec: Spec | None = None
    plan: Plan | None = None
    """The spec's plan. Families with only an OOF table are in its blends, but not among its families."""
    errors: tuple[Problem, ...] = ()
    outside: tuple[Path, ...] = ()
    """For a side at a revision, the files outside the repository, which were read as they are now."""

    @property
    def absent(self) -> bool:
        return self.spec is None and not self.errors

    @property
    def findings(self) -> tuple[str, ...]:
        return self.plan.competition.findings if self.plan else ()

    @cached_property
    def families(self) -> dict[str, Family]:
        return {family.name: family for family in self.plan.families} if self.plan else {}

    @cached_property
    def groups(self) -> dict[str, Group]:
        return {group.name: group for group in self.plan.all_groups} if self.plan else {}

    @cached_property
    def inputs(self) -> dict[str, Input]:
        return {name: group.input for name, group in self.groups.items()}

    @cached_property
    def blends(self) -> dict[str, Blend]:
        return {blend.name: blend for blend in self.plan.blends} if self.plan else {}

    @cached_property
    def shares(self) -> dict[str, FindingWeights]:
        """Every family's weight in the submission."""
        shares = family_shares(self.plan.blends) if self.plan else {}
        return {name: self.by_finding(weights) for name, weights in shares.items()}

    def by_finding(self, weights: tuple[float, ...]) -> FindingWeights:
        return {finding: weight for finding, weight in zip(self.findings, weights, strict=True) if weight}

    @property
    def catalog(self) -> Catalog:
        assert self.spec
        return self.spec.catalog

    def oof_files(self, family: str) -> list[str]:
        return list(self.catalog.oof_files(family))

    def check_build(self, cost: Cost | None = None) -> BuildCheck | None:
        """Checks whether this side builds, or returns None if it has no valid spec.

        `cost` saves pricing it again.
        """
        return check_build(self.spec, cost=cost) if self.spec else None


def read_side(path: Path, files: FileSystem = DISK, catalogs: dict[Path, Catalog] | None = None) -> DiffSide:
    """Reads one spec. A missing file or an invalid spec is recorded in the result, not raised."""
    label = files.label(path)
    if not exists(path, files):
        return DiffSide(label, path)
    outside = files.outside if isinstance(files, Revision) else []
    outside.clear()
    try:
        spec = load_spec(path, files, catalogs)
    except InputError as error:
        return DiffSide(label, path, errors=error.problems)
    if outside and catalogs:
        catalogs.clear()  # The next spec of this catalog must read those files too, to know of them.
    return DiffSide(label, path, spec, spec.partial_plan(), outside=tuple(outside))


def no_such_spec(side: DiffSide) -> Problem:
    """Returns the problem for a missing spec, suggesting a similar name from its folder or from `specs/`."""
    folders = (side.path.parent, side.path.parent / "specs")
    specs = {path.stem: path for folder in reversed(folders) for path in specs_in(folder)}
    near = closest_match(side.path.stem, specs)
    help = f"did you mean {DISK.label(specs[near])}?" if near else None
    return Problem(f"there is no spec {side.label}", help=help)


def read_pair(old: str, new: str, closing: ExitStack) -> tuple[DiffSide, DiffSide]:
    """Reads two specs, each a path or `REV:path`.

    Raises InputError for a likely mistake, such as an invalid spec on disk. An old revision may be invalid or
    absent.
    """
    places = _locate(old, closing), _locate(new, closing)
    before, after = (read_side(*place) for place in places)
    for side, other in ((before, after), (after, before)):
        if side.absent and (other.absent or side.path.resolve() != other.path.resolve()):
            raise InputError(no_such_spec(side))
    can_be_fixed = before.errors if places[0][1] is DISK else ()
    if can_be_fixed or after.errors:
        raise InputError(*can_be_fixed, *after.errors)
    return before, after


def _locate(typed: str, closing: ExitStack) -> tuple[Path, FileSystem]:
    match = _AT_REVISION.fullmatch(typed)
    if match is None or Path(typed).drive or exists(Path(typed), DISK):
        return Path(typed), DISK
    from_here = (Path.home() / match[2][2:] if match[2].startswith("~/") else Path(match[2])).absolute()
    revision = closing.enter_context(Repository(from_here.parent)).revision(match[1])
    if match[2].startswith(("./", "../", "~/")):
        return from_here, revision
    return _resolve_revision_path(match[2], revision), revision


def _resolve_revision_path(typed: str, revision: Revision) -> Path:
    """Resolves the path in `REV:path`, relative to the repository's root or to the current folder."""
    readings = list(dict.fromkeys([revision.repository.root / typed, Path.cwd() / typed]))
    found = [path for path in readings if exists(path, revision) or exists(path, DISK)]
    if len(found) > 1:
        raise InputError(
            f"{typed} could be {found[0]} or {found[1]}",
            help=f"write {revision.name}:./{typed} for the one here, or give the whole path",
        )
    return (found or readings)[0]
