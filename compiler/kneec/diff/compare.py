"""Compares two specs and returns all their differences as a Diff."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from kneec.base.errors import Problem
from kneec.diff.changes import PROFILE, SPEC, Change, arrow, equal
from kneec.diff.families import FamilyComparer
from kneec.diff.fields import field_changes
from kneec.diff.members import MemberDiff
from kneec.diff.minutes import CostChange, SideCost, price_sides, split_by_cause
from kneec.diff.oof import OofEffect, measure_oof_effect
from kneec.diff.plugins import PluginEdit, plugin_edits
from kneec.diff.sides import DiffSide, read_pair
from kneec.diff.stored_files import stored_file_changes
from kneec.diff.weights import BlendComparer
from kneec.render.buildable import BuildCheck
from kneec.spec.verified import VerificationStatus, verification_status

_COMPARED_ELSEWHERE = ("name", "groups", "families", "blends", "wheels", "code_archive")


@dataclass(frozen=True)
class Diff:
    """Everything that differs between two specs: their families, weights, cost, plug-ins and OOF score."""

    old: DiffSide
    new: DiffSide
    changes: tuple[Change, ...]
    members: MemberDiff
    weights: Mapping[str, Mapping[str, tuple[float, float]]]
    """For each finding, the old and new weight of every family whose weight in the submission changed."""
    old_budget: SideCost | None
    new_budget: SideCost | None
    causes: tuple[CostChange, ...]
    plugins: tuple[PluginEdit, ...]
    build_check: BuildCheck | None
    """The result of checking the new spec for a build, or None if it is absent or invalid."""
    oof: OofEffect | None
    old_verification: Mapping[str, VerificationStatus] = field(default_factory=dict)
    new_verification: Mapping[str, VerificationStatus] = field(default_factory=dict)
    """For each family of a side, whether `kneec verify` has passed it as it is there."""

    @property
    def refusals(self) -> tuple[Problem, ...]:
        """The problems, other than time and memory, that would stop a build of the new spec."""
        return self.build_check.refusals if self.build_check else ()

    @property
    def changed(self) -> bool:
        """Whether anything differs, a spec is invalid, or a file could not be compared."""
        return bool(self.changes or self.old.errors or self.new.errors)

    @property
    def predictions_changed(self) -> bool:
        """Whether the submission may differ. It is also true if a file could not be compared."""
        return any(change.effect != "none" for change in self.changes)

    @property
    def added_minutes(self) -> float:
        return sum(cause.minutes for cause in self.causes)


def diff_specs(old: Path | str, new: Path | str, *, oof: bool = True) -> Diff:
    """Compares two specs, each a path or `REV:path`. Raises InputError if one cannot be read."""
    with ExitStack() as closing:
        return compare(*read_pair(str(old), str(new), closing), oof=oof)


def compare(old: DiffSide, new: DiffSide, *, oof: bool = True) -> Diff:
    """Compares two specs that are already read. With `oof`, the change in OOF score is measured too."""
    if new.errors:
        return Diff(old, new, (), MemberDiff(), {}, *price_sides(old, new, {}), (), (), None, None)
    comparer = FamilyComparer(old, new)
    blends = BlendComparer(old, new, comparer.kept_families)
    before, after = price_sides(old, new, comparer.kept_families)
    check = _check_build(new, after)
    changes = [*comparer.changes(), *blends.changes(), *_settings(old, new)]
    if before and after:
        changes += _prices(old, new, before, after, explained=bool(changes))
        if not changes and _refusals(check) != _refusals(_check_build(old, before)):
            changes.append(Change("plan", SPEC, "buildable", "what `build` makes of it changes", "none"))
    causes = split_by_cause(before, after, comparer) if changes else ()
    stored = list(stored_file_changes(comparer))
    members = comparer.members()
    overwritten = (
        name
        for change in stored
        if change.scope == "family" and change.effect == "members"
        for name in change.new
    )
    members.changed = list(dict.fromkeys([*members.changed, *overwritten]))
    changes += stored
    return Diff(
        old=old,
        new=new,
        changes=tuple(changes),
        members=members,
        weights=blends.shares(),
        old_budget=before,
        new_budget=after,
        causes=causes,
        plugins=plugin_edits(comparer),
        build_check=check,
        oof=measure_oof_effect(comparer, changes) if oof else None,
        old_verification=_verification(old),
        new_verification=_verification(new),
    )


def _verification(side: DiffSide) -> dict[str, VerificationStatus]:
    return verification_status(side.catalog, side.families.values()) if side.spec else {}


def _check_build(side: DiffSide, budget: SideCost | None) -> BuildCheck | None:
    return side.check_build(budget.cost if budget and not budget.unpriced else None)


def _refusals(check: BuildCheck | None) -> list[str]:
    return [problem.message for problem in check.refusals] if check else []


def _settings(old: DiffSide, new: DiffSide) -> Iterator[Change]:
    if old.plan is None or new.plan is None:
        return
    # A new name is a change only within one file, where it means pushing to a different kernel.
    if old.plan.name != new.plan.name and old.path.resolve() == new.path.resolve():
        names = old.plan.name, new.plan.name
        yield Change("plan", SPEC, "name", f"name {arrow(*names)}", "none", *names)
    yield from field_changes("plan", SPEC, old.plan, new.plan, skip=_COMPARED_ELSEWHERE)


def _prices(
    old: DiffSide, new: DiffSide, before: SideCost, after: SideCost, *, explained: bool
) -> list[Change]:
    """Returns a change for a different profile, or for a cost change that nothing else explains."""
    same_figures = all(map(equal, before.figures, after.figures)) and before.unpriced == after.unpriced
    was, now = old.catalog.kaggle_profile, new.catalog.kaggle_profile
    if was == now and not (same_figures or explained):
        return [Change("plan", SPEC, "cost", "its families share other work than before", "none")]
    if was == now or (same_figures and not explained):
        return []
    names = arrow(was.name, now.name) if was.name != now.name else f"other figures in {now.name}"
    return [Change("plan", PROFILE, "profile", names, "none", was.name, now.name)]
