"""Says what a family computes, so that a table, a split or a verification can be tied to it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kneec.base.errors import Problem
from kneec.base.file_hashes import cached_sha256
from kneec.base.files import DISK
from kneec.spec.catalog import Catalog
from kneec.spec.inputs import input_with_hashes
from kneec.spec.lock_schema import (
    Calculation,
    geometry_changes,
    geometry_of,
    json_digest,
    part_name,
    settings_of,
)
from kneec_runtime.plan import Family, Member, Part
from kneec_runtime.plan.repeats import NOT_SETTINGS

_LFS_POINTER = b"version https://git-lfs"
_IN_OTHER_ASPECTS = {"group", "resolution", "model", "members", "encoder_weights", "rename", "ignore"}


def calculation_fingerprint(catalog: Catalog, family: Family) -> str:
    """One hash of the weights and settings that decide the family's predictions.

    Pass a plan's family to include a spec's own `windows`. A local checkpoint counts as it is on disk now.
    """
    return json_digest({aspect: found[0] for aspect, found in calculation(catalog, family).items()})


def calculation(
    catalog: Catalog, family: Family, members: Sequence[Member] | None = None, *, as_locked: bool = False
) -> Calculation:
    """What these members compute, by default all. With `as_locked`, no checkpoint on disk is looked at."""
    members = sorted(family.members if members is None else members, key=lambda member: member.fold or 0)
    weights = _weights(catalog, family, members, as_locked=as_locked)
    return {"weights": weights, **_settings(catalog, family, as_locked=as_locked)}


def differences(then: Calculation, now: Calculation) -> list[str]:
    """The aspects that both know, and in which they have no identifier in common."""
    return [aspect for aspect in then if aspect in now and set(then[aspect]).isdisjoint(now[aspect])]


def identifiers(settings: dict[str, Any]) -> list[str]:
    """A plug-in is the same if either its code without comments or its whole text is."""
    forms = [
        {key: value for key, value in settings.items() if key not in (left_out, "planes")}
        for left_out in ("code", "code_fingerprint")
    ]
    return list(dict.fromkeys(map(json_digest, forms)))


def _settings(catalog: Catalog, family: Family, *, as_locked: bool = True) -> Calculation:
    group = catalog.groups[family.group]
    settings = group.input if as_locked else input_with_hashes(group, lambda _, p: current_sha256(catalog, p))
    left_out = {"windows", "view", *NOT_SETTINGS, *_IN_OTHER_ASPECTS}
    others = family.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
    return {
        "geometry": identifiers(geometry_of(settings, family.resolution)),
        "model": identifiers(settings_of(family.model)),
        "windows": [str(family.windows)],
        "view": [" ".join([family.view, *(settings.planes if family.view == "mirrored" else ())])],
        "settings": [json_digest(others)],
    }


def _weights(catalog: Catalog, family: Family, members: Sequence[Member], *, as_locked: bool) -> list[str]:
    """Identifies the files' bytes and, if `lock` has loaded these very files, the tensors that they gave."""
    locked = catalog.lock.families.get(family.name)
    loaded = locked.weights if locked and locked.weights and locked.has_model_of(family) else {}
    files, tensors = [], []
    for member in members:
        for part in family.parts(member):
            sha256 = part.sha256 if as_locked else current_sha256(catalog, part)
            loaded = loaded if sha256 and sha256 == part.sha256 else {}
            files.append([sha256 or [part.source, part.file], part.key, member.fold])
        extra_files = [part.sha256 for _, part in member.extra_files]
        tensors.append([loaded.get(part_name(member.checkpoint)), member.fold, extra_files])
    by_files = json_digest([files, family.rename, family.ignore])
    return [by_files, json_digest(tensors)] if all(row[0] for row in tensors) else [by_files]


def local_weights(catalog: Catalog, part: Part) -> Path | None:
    """The part's file on this machine. None also for the pointer that Git LFS leaves in place of a file."""
    if (path := catalog.local_file(part)) is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return None if file.read(len(_LFS_POINTER)) == _LFS_POINTER else path.resolve()


def current_sha256(catalog: Catalog, part: Part) -> str | None:
    """The hash of the part's local file, or else the locked one. A git revision has only its lock."""
    path = local_weights(catalog, part) if catalog.document.files is DISK else None
    return cached_sha256(path) if path else part.sha256


def repeated_members(catalog: Catalog, families: Iterable[Family]) -> dict[str, Problem]:
    """The families with a member that computes just what an earlier one does. It opens no checkpoint."""
    problems: dict[str, Problem] = {}
    seen: dict[str, list[tuple[Family, Member]]] = {}
    for family in families:
        for member in family.members:
            weights = _weights(catalog, family, [member.model_copy(update={"fold": None})], as_locked=True)
            for other, twin in (pair for identifier in weights for pair in seen.get(identifier, ())):
                if not differences(_settings(catalog, other), _settings(catalog, family)):
                    problems.setdefault(family.name, _repetition(catalog, family, twin, member))
            for identifier in weights:
                seen.setdefault(identifier, []).append((family, member))
    return problems


def retired_geometry_problem(catalog: Catalog, family: Family) -> Problem | None:
    """For unpinned weights that the lock remembers, as those of a family that was commented out once."""
    geometry = geometry_of(catalog.groups[family.group].input, family.resolution)
    unpinned = [member.checkpoint for member in family.members if not member.checkpoint.sha256]
    for old in catalog.lock.retired:
        # Only a file that still has its old name is hashed, since building must stay quick.
        known = (part for part in unpinned if part_name(part) in old.stages)
        changes = geometry_changes(old.geometry, geometry)
        if changes and any(
            current_sha256(catalog, part) == old.checkpoints[part.file].sha256 for part in known
        ):
            return catalog.geometry_problem(family.name, changes)
    return None


def _repetition(catalog: Catalog, family: Family, first: Member, second: Member) -> Problem:
    files = " and ".join(dict.fromkeys(part_name(member.checkpoint) for member in (first, second)))
    declared = catalog.declared[family.name]
    help = "check that the right files were copied; to count a model more, use the spec's `weights`"
    if not (declared.owns("checkpoints") or declared.owns("source")):
        help = f"{family.name} inherits `checkpoints` from {declared.entry.like}; give it its own"
    return Problem(
        f"{first.name} and {second.name} are the same calculation, with the weights of {files}",
        catalog.document.place(declared.own_line("checkpoints", "source")),
        help,
    )
