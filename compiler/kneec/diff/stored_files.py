"""Compares the files that a plan only names, and says which of a side's files could not be compared.

A plan knows a checkpoint by its name and its locked hash, so two equal plans may still stand for different
bytes. Git cannot say what an untracked file held at a revision either.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kneec.base.file_hashes import cached_sha256
from kneec.base.files import DISK, read_limited
from kneec.base.git import Revision
from kneec.base.portable import relative_path
from kneec.base.text import counted
from kneec.diff.changes import SPEC, Change, Scope
from kneec.diff.families import FamilyComparer
from kneec.diff.pairing import pair_up
from kneec.diff.sides import DiffSide
from kneec.spec.calculation import local_weights
from kneec_runtime.plan import Family, Part


@dataclass(frozen=True)
class _StoredFile:
    """One checkpoint or wheel on one side."""

    part: Part
    members: tuple[str, ...]
    local: Path | None
    """The file on this machine, whichever side it belongs to."""
    is_on_disk: bool
    """Whether `local` is this side's file. At a git revision, only the lock says what the file held."""

    @property
    def size(self) -> int | None:
        return self.local.stat().st_size if self.local and self.is_on_disk else self.part.size

    @property
    def sha256(self) -> str | None:
        return cached_sha256(self.local) if self.local and self.is_on_disk else self.part.sha256


def stored_file_changes(comparer: FamilyComparer) -> Iterator[Change]:
    """Yields a change for each checkpoint or wheel whose bytes differ.

    Each file that could not be compared is yielded too.
    """
    old, new = comparer.old, comparer.new
    if old.spec is None or new.spec is None:
        return
    for path in dict.fromkeys(old.outside + new.outside):
        yield _not_compared("plan", SPEC, f"{relative_path(path)} is outside the repository", str(path))
    yield from _wheel_changes(old, new)
    has_weights = _has_local_folder(old) or _has_local_folder(new)
    for was, name in comparer.kept_families.items():
        if has_weights and was in old.families and name in new.families:
            yield from _weight_changes(
                name, _weights(old, old.families[was]), _weights(new, new.families[name])
            )
        elif was not in old.families and name not in new.families:
            for file in dict.fromkeys([*_unrecorded_tables(old, was), *_unrecorded_tables(new, name)]):
                yield _not_compared("family", name, f"{file} was neither locked nor readable from git", file)
    for was, name in comparer.kept_groups.items() if has_weights else ():
        if (before := old.groups[was].step) and (after := new.groups[name].step):
            changes = _weight_changes(name, _weights(old, before), _weights(new, after))
            yield from (replace(change, scope="group") for change in changes)


def _wheel_changes(old: DiffSide, new: DiffSide) -> Iterator[Change]:
    """Yields the changes to wheels. A wheel can replace any library, so each may change every prediction."""
    before, after = _wheels(old), _wheels(new)
    for name in sorted(before | after):
        was, now = (wheels[name].sha256 if name in wheels else None for wheels in (before, after))
        if name not in before or name not in after:
            text = f"wheel {name} {'added' if name in after else 'removed'}"
            yield Change("plan", SPEC, "wheels", text, "members", was, now)
        elif was and now and was != now:
            yield Change("plan", SPEC, "wheels", f"wheel {name} has other contents", "members", was, now)
        elif not (was and now) and (was or now):
            yield _not_compared("plan", SPEC, f"one side has no lock for {name}", name)


def _wheels(side: DiffSide) -> dict[str, _StoredFile]:
    parts, is_on_disk = side.catalog.user_code.wheel_parts(), side.catalog.document.files is DISK
    return {part.file: _StoredFile(part, (), local_weights(side.catalog, part), is_on_disk) for part in parts}


def _has_local_folder(side: DiffSide) -> bool:
    """Whether any source's local folder exists. In CI none does, which saves looking for each checkpoint."""
    sources = side.catalog.file.sources.values()
    return any(source.local and side.catalog.locate(source.local).is_dir() for source in sources)


def _weights(side: DiffSide, family: Family) -> list[_StoredFile]:
    members: dict[Part, list[str]] = {}
    for member in family.members:
        for part in family.parts(member):
            # Several members may take their own `key` from one file.
            members.setdefault(part.model_copy(update={"key": None}), []).append(member.name)
    is_on_disk = side.catalog.document.files is DISK
    return [
        _StoredFile(part, tuple(names), local_weights(side.catalog, part), is_on_disk)
        for part, names in members.items()
    ]


def _weight_changes(family: str, old: list[_StoredFile], new: list[_StoredFile]) -> Iterator[Change]:
    """Yields a change for each file that is the same in both plans but has different bytes on disk."""
    pairs, _, _ = pair_up(
        old,
        new,
        lambda a, b: a.part.sha256 and a.part.sha256 == b.part.sha256,
        lambda a, b: a.part.file == b.part.file and not (a.part.sha256 and b.part.sha256),
    )
    unknown = []
    for before, after in pairs:
        is_one_file = before.local == after.local and before.is_on_disk and after.is_on_disk
        if is_one_file or not (before.local or after.local):
            continue
        if before.size is None or after.size is None:
            unknown.append(after.part.file)
        elif before.size != after.size or before.sha256 != after.sha256:
            advice = "; run `kneec lock`" if after.part.sha256 or before.part.sha256 else ""
            text = f"{after.part.file} has other bytes on disk{advice}"
            yield Change("family", family, "checkpoint.contents", text, "members", new=after.members)
    if unknown:
        files = unknown[0] if len(unknown) == 1 else counted(len(unknown), "checkpoint")
        yield _not_compared("family", family, f"one side has no lock for {files}", unknown)


def _unrecorded_tables(side: DiffSide, family: str) -> Iterator[str]:
    """Yields the family's local OOF tables for which the side's revision has no hash or contents."""
    catalog = side.catalog
    revision, locked = catalog.document.files, catalog.lock.families.get(family)
    for file in side.oof_files(family):
        path = catalog.locate(file)
        if isinstance(revision, Revision) and path.is_file() and not (locked and file in locked.oof):
            revision.outside.clear()
            try:
                read_limited(revision, path)
            except OSError:
                yield file
            if revision.outside:
                yield file


def _not_compared(scope: Scope, subject: str, reason: str, files: object) -> Change:
    return Change(scope, subject, "not compared", f"not compared: {reason}", "unknown", files, files)
