"""Compares a family's members by their weights, wherever they stand in its list."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kneec.base.portable import relative_path
from kneec.diff.changes import Change, Effect, arrow
from kneec.diff.fields import SHORT_HASH, field_changes
from kneec.diff.pairing import pair_up
from kneec.diff.sides import DiffSide
from kneec.spec.lock_schema import part_name
from kneec_runtime.plan import Family, Member, Part

_UNREAD_MANIFEST = re.compile(r".*#\d+")


@dataclass
class MemberDiff:
    """The changes to some members, and the names of those that were added, removed or changed."""

    changes: list[Change] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)


class MemberComparer:
    """Pairs the old and new members of a family, and lists what differs in each pair."""

    def __init__(self, old: DiffSide, new: DiffSide) -> None:
        self.old, self.new = old, new
        self._same_folders: dict[tuple[str, str], bool] = {}

    def compare(self, old: Family, new: Family) -> MemberDiff:
        pairs, removed, added = pair_up(
            old.members,
            new.members,
            lambda a, b: _same_weights(a.checkpoint, b.checkpoint) and _same_name(a.checkpoint, b.checkpoint),
            lambda a, b: _same_weights(a.checkpoint, b.checkpoint),
            lambda a, b: _same_name(a.checkpoint, b.checkpoint),
            lambda a, b: a.fold is not None and a.fold == b.fold,
            lambda a, b: a.name == b.name,
        )
        edits = {after.name: list(self._member(new.name, before, after)) for before, after in pairs}
        changes = [
            *(_membership_change(new.name, member, joins=False) for member in removed),
            *(_membership_change(new.name, member, joins=True) for member in added),
            *_by_member({member.name: edits[member.name] for member in new.members if member.name in edits}),
            *self._optional_part(new.name, "encoder_weights", old.encoder_weights, new.encoder_weights),
        ]
        changed = [name for name, own in edits.items() if any(edit.effect != "none" for edit in own)]
        return MemberDiff(changes, [m.name for m in added], [m.name for m in removed], changed)

    def _member(self, family: str, old: Member, new: Member) -> Iterator[Change]:
        yield from self._part(family, "checkpoint", old.checkpoint, new.checkpoint)
        yield from field_changes(
            "family", family, old, new, skip=("name", "checkpoint", "stages", "extra_files")
        )
        before, after = dict(old.extra_files), dict(new.extra_files)
        for name in before | after:
            yield from self._optional_part(family, f"extra_files.{name}", before.get(name), after.get(name))
        # Members with equal stages run them once, so a wrong digest would alter a prediction.
        if old.stages != new.stages and old.checkpoint.sha256 == new.checkpoint.sha256:
            yield Change("family", family, "stages", "other stage digests in the lock", "members")

    def _optional_part(self, family: str, role: str, old: Part | None, new: Part | None) -> Iterator[Change]:
        if old and new:
            yield from self._part(family, role, old, new)
        elif old or new:
            was, now = (part and part_name(part) for part in (old, new))
            yield Change("family", family, role, f"{role} {arrow(was, now)}", "members", was, now)

    def _part(self, family: str, role: str, old: Part, new: Part) -> Iterator[Change]:
        def change(field: str, text: str, effect: Effect, was: object, now: object) -> Change:
            return Change("family", family, f"{role}.{field}", f"{role} {text}", effect, was, now)

        # Moving or renaming a file changes nothing if its hash shows that the weights are the same.
        moved: Effect = "none" if _same_weights(old, new) else "members"
        is_listed_now = _UNREAD_MANIFEST.fullmatch(old.file) and not _UNREAD_MANIFEST.fullmatch(new.file)
        if not _same_name(old, new) and not is_listed_now:
            names = part_name(old), part_name(new)
            yield change("file", arrow(*names), moved, *names)
        if not self._same_place(old, new):
            places = _place(self.old, old), _place(self.new, new)
            yield change("source", f"from {arrow(*places)}", moved, *places)
        elif old.mount.owner != new.mount.owner:
            owners = old.mount.owner, new.mount.owner
            yield change("owner", f"uploaded by {arrow(*owners)}", "none", *owners)
        hashes = old.sha256, new.sha256
        if old.sha256 and new.sha256 and old.sha256 != new.sha256:
            text = f"sha256 {arrow(old.sha256[:SHORT_HASH], new.sha256[:SHORT_HASH])}"
            yield change("sha256", text, "members", *hashes)
        elif old.sha256 != new.sha256:
            pinned = new.sha256 is not None
            yield change(
                "sha256", "pinned" if pinned else "unpinned", "none" if pinned else "members", *hashes
            )
        elif old.size != new.size:
            yield change("size", f"size {arrow(old.size, new.size)}", "none", old.size, new.size)
        compared = ("source", "file", "key", "mount", "sha256", "size")
        yield from field_changes("family", family, old, new, skip=compared)

    def _same_place(self, old: Part, new: Part) -> bool:
        if not (old.mount.upload and new.mount.upload):
            return old.mount == new.mount
        # An upload's slug is a hash of its files, which are compared separately.
        if old.sha256 and new.sha256:
            return True
        if (sources := (old.source, new.source)) not in self._same_folders:
            was, now = _folder(self.old, old), _folder(self.new, new)
            # Paths relative to the specs also count, so that two copies of one project agree.
            self._same_folders[sources] = was == now or _place(self.old, old) == _place(self.new, new)
        return self._same_folders[sources]


def _same_weights(old: Part, new: Part) -> bool:
    return old.sha256 is not None and (old.sha256, old.key) == (new.sha256, new.key)


def _same_name(old: Part, new: Part) -> bool:
    return (old.file, old.key) == (new.file, new.key)


def _folder(side: DiffSide, part: Part) -> str:
    return os.path.realpath(side.catalog.locate(side.catalog.file.sources[part.source].local or ""))


def _place(side: DiffSide, part: Part) -> str:
    if part.mount.upload:
        return relative_path(_folder(side, part), side.path.parent.resolve())
    return f"{part.mount.kind} {part.mount}"


def _membership_change(family: str, member: Member, *, joins: bool) -> Change:
    text = f"{'gains' if joins else 'loses'} {member.name} ({part_name(member.checkpoint)})"
    values = (None, member.name) if joins else (member.name, None)
    return Change("family", family, "members", text, "members", *values)


def _by_member(edits: dict[str, list[Change]]) -> Iterator[Change]:
    """Labels each change with its member. A change that all members share is reported once."""
    members: dict[str, list[tuple[str, Change]]] = {}
    for name, own in edits.items():
        for edit in own:
            members.setdefault(edit.text, []).append((name, edit))
    for text, edited in members.items():
        if len(edited) == len(edits) > 1:
            first = edited[0][1]
            if any((edit.old, edit.new) != (first.old, first.new) for _, edit in edited):
                first = replace(first, old=[e.old for _, e in edited], new=[e.new for _, e in edited])
            effect: Effect = "none" if all(edit.effect == "none" for _, edit in edited) else "members"
            yield replace(first, text=f"every member: {text}", effect=effect)
        else:
            yield from (replace(edit, text=f"{name}: {text}") for name, edit in edited)
