"""Compares the families and decode groups of two plans."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from kneec.diff.changes import Change, Effect, arrow, equal, removed_name
from kneec.diff.fields import field_changes
from kneec.diff.members import MemberComparer, MemberDiff
from kneec.diff.pairing import pair_up
from kneec.diff.sides import DiffSide
from kneec.diff.tables import has_other_tables
from kneec.render.summary import describe_family, describe_group, describe_model
from kneec.spec.windows import all_windows
from kneec_runtime.plan import Family

_ONLY_OOF = "only OOF, so it cannot be built"
_STEP_DIGESTS = ("step_input", "step_model", "step_weights")
_PRICES = ("compute", "measured", "seconds_per_study", "seconds_scale")


class FamilyComparer:
    """Matches the families and decode groups of two plans, and lists their changes.

    `kept_families` and `kept_groups` map the old name of each one that remains to its new name.
    """

    def __init__(self, old: DiffSide, new: DiffSide) -> None:
        self.old, self.new = old, new
        self._compare_members = cache(self._member_diff)
        self._comparer = MemberComparer(old, new)
        groups, self._closed, self._opened = pair_up(
            old.inputs,
            new.inputs,
            lambda a, b: old.inputs[a] == new.inputs[b],
            lambda a, b: a == b,
        )
        self.kept_groups = dict(groups)
        families, self._removed, self._added = pair_up(
            old.shares, new.shares, lambda a, b: a == b, self._is_renamed
        )
        self.kept_families = dict(families)

    def changes(self) -> Iterator[Change]:
        """Yields every change to the families and the decode groups."""
        for name in self._added:
            yield _whole(self.new, name, "added")
        for name in self._removed:
            yield _whole(self.old, name, "removed")
        for was, name in self.kept_families.items():
            if was != name:
                yield Change("family", name, "name", f"renamed from {was}", "none", was, name)
            yield from self._family(was, name)
        yield from self._groups()

    def members(self) -> MemberDiff:
        """Returns the members that were added, removed or changed, over all families."""
        whole = MemberDiff()
        for was, name in self.kept_families.items():
            own = self._compare_members(was, name)
            whole.added += own.added
            whole.removed += own.removed
            whole.changed += own.changed
        whole.added += (member for name in self._added for member in _members(self.new, name))
        whole.removed += (member for name in self._removed for member in _members(self.old, name))
        return whole

    def group_now(self, was: str) -> str:
        """Returns the name under which an old decode group appears in the diff."""
        return self.kept_groups.get(was) or removed_name(was, was in self.new.inputs)

    def _is_renamed(self, was: str, name: str) -> bool:
        old, new = self.old.families.get(was), self.new.families.get(name)
        if old is None or new is None or _files(old) != _files(new):
            return False
        return all(change.effect == "none" for change in self._family(was, name))

    def _member_diff(self, was: str, name: str) -> MemberDiff:
        if was in self.old.families and name in self.new.families:
            return self._comparer.compare(self.old.families[was], self.new.families[name])
        return MemberDiff(added=_members(self.new, name), removed=_members(self.old, was))

    def _groups(self) -> Iterator[Change]:
        for name in self._opened:
            group = self.new.groups[name]
            text = "new learned step" if group.step else "new decode group"
            yield Change("group", name, "added", text, "none", detail=describe_group(group))
        for was in self._closed:
            group = self.old.groups[was]
            text = "learned step removed" if group.step else "decode group closed"
            yield Change("group", self.group_now(was), "removed", text, "none", detail=describe_group(group))
        for was, name in self.kept_groups.items():
            old, new = self.old.groups[was], self.new.groups[name]
            if old.step and new.step:
                yield from field_changes("group", name, old.input, new.input, _STEP_DIGESTS)
                changes = self._model(old.step, new.step, self._comparer.compare(old.step, new.step))
                yield from (replace(change, scope="group", subject=name) for change in changes)
            else:
                yield from field_changes("group", name, old.input, new.input)
            if old.measured != new.measured:
                sizes = [size and round(size.mean_bytes / 1e6, 1) for size in (old.measured, new.measured)]
                text = f"measured MB a study {arrow(*sizes)}"
                yield Change("group", name, "measured", text, "none", sizes[0], sizes[1], "the lock")

    def _family(self, was: str, name: str) -> Iterator[Change]:
        old, new = self.old.families.get(was), self.new.families.get(name)
        if old is None or new is None:
            yield from self._only_oof(name)
        else:
            yield from self._model(old, new, self._compare_members(was, name))

    def _model(self, old: Family, new: Family, members: MemberDiff) -> Iterator[Change]:
        """Yields the changes to one family or learned step."""
        yield from self._input(old, new)
        compared = ("name", "group", "members", "encoder_weights", "pooling", *_PRICES)
        for change in field_changes("family", new.name, old, new, skip=compared):
            yield replace(change, because=self._cause(change.field, old, new))
        yield from self._pooling(old, new)
        yield from members.changes
        yield from _prices(old, new)

    def _only_oof(self, name: str) -> Iterator[Change]:
        if name in self.old.families:
            yield Change("family", name, "buildable", f"now {_ONLY_OOF}", "members", True, False)
        elif name in self.new.families:
            text = f"can now be built: {describe_family(self.new.families[name])}"
            yield Change("family", name, "buildable", text, "members", False, True)
        else:
            yield from self._other_predictions(name)

    def _other_predictions(self, name: str) -> Iterator[Change]:
        """Yields the changes to a family that has only an OOF table on both sides."""
        if has_other_tables(self.old, name, self.new, name):
            was, now = self.old.oof_files(name), self.new.oof_files(name)
            yield Change("family", name, "oof", "other OOF tables", "blend", was, now)
        # The order says which finding each unnamed column is. Other findings show as other weights.
        before, after = (side.catalog.findings_of(name) for side in (self.old, self.new))
        if before != after and set(before) == set(after):
            text = f"findings {arrow(', '.join(before), ', '.join(after))}"
            yield Change("family", name, "findings", text, "blend", list(before), list(after))

    def _input(self, old: Family, new: Family) -> Iterator[Change]:
        before, after = self.old.inputs[old.group], self.new.inputs[new.group]
        edits = [] if before == after else list(field_changes("family", new.name, before, after))
        if not edits:
            return
        effect: Effect = "none" if all(edit.effect == "none" for edit in edits) else "members"
        change = Change("family", new.name, "input", "its input changes", effect, old.group, new.group)
        if self.kept_groups.get(old.group) == new.group:
            yield replace(change, because=f"the edit to {new.group}")
        else:
            names = new.group if old.group == new.group else arrow(old.group, new.group)
            yield replace(change, text=f"input {names}", detail=", ".join(edit.text for edit in edits))

    def _pooling(self, old: Family, new: Family) -> Iterator[Change]:
        before = dict(zip(old.findings or self.old.findings, old.pooling, strict=False))
        after = dict(zip(new.findings or self.new.findings, new.pooling, strict=False))
        for finding in before | after:
            if (was := before.get(finding, "mean")) != (now := after.get(finding, "mean")):
                text, because = f"pooling {arrow(was, now)} in {finding}", self._cause("pooling", old, new)
                yield Change("family", new.name, "pooling", text, "members", was, now, because, (finding,))

    def _cause(self, field: str, old: Family, new: Family) -> str | None:
        """Returns where a changed setting came from, such as `like`, or None if it was edited in place."""
        if field == "compiled":
            return "the profile"
        sides = (self.old, old), (self.new, new)
        if field == "windows" and any(side.spec and f.name in side.spec.file.windows for side, f in sides):
            return None
        typed_in = {side.catalog.declaration(family.name).typed_in.get(field) for side, family in sides}
        if typed_in == {None} and all(_is_default(field, side, family) for side, family in sides):
            return "the input"
        parents = typed_in - {None}
        if len(parents) == 1 and not parents & {old.name, new.name}:
            return f"being like {parents.pop()}"
        return None


def _is_default(field: str, side: DiffSide, family: Family) -> bool:
    settings = side.inputs[family.group]
    if family.takes_arrays:
        return field in ("windows", "resolution")
    if field == "windows":
        return family.windows == all_windows(family.model.feed, settings)
    return field == "resolution" and family.resolution == settings.size


def _prices(old: Family, new: Family) -> Iterator[Change]:
    was, now = old.declared_seconds, new.declared_seconds
    if not equal(was or 0, now or 0):
        scaled = was and now and old.windows and new.windows and equal(was / old.windows, now / new.windows)
        text = f"seconds_per_study {arrow(was and round(was, 6), now and round(now, 6))}"
        because = "the windows" if scaled else None
        yield Change("family", new.name, "seconds_per_study", text, "none", was, now, because)
    if old.compute != new.compute:
        was, now = (round(sum(f.compute.stage_gmac), 3) if f.compute else None for f in (old, new))
        text = "recounted compute" if was == now else f"counted GMAC an image {arrow(was, now)}"
        yield Change("family", new.name, "compute", text, "none", was, now, "the lock")
    if old.measured != new.measured:
        was, now = (round(f.measured.gmac, 3) if f.measured else None for f in (old, new))
        text = "measured again" if was == now else f"counted GMAC a study {arrow(was, now)}"
        yield Change("family", new.name, "measured", text, "none", was, now, "the lock")


def _whole(side: DiffSide, name: str, field: str) -> Change:
    if name not in side.families:
        return Change("family", name, field, _ONLY_OOF, "blend")
    model = describe_model(side.families[name])
    text = describe_family(side.families[name]).replace(f"{model}, ", "", 1)
    return Change("family", name, field, text, "blend", detail=model)


def _members(side: DiffSide, name: str) -> list[str]:
    return [member.name for member in side.families[name].members] if name in side.families else []


def _files(family: Family) -> set[str]:
    return {member.checkpoint.sha256 or member.checkpoint.file for member in family.members}
