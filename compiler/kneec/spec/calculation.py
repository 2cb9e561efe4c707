"""Fingerprints the weights and settings that decide a family's predictions.

OOF tables and verification passes store these fingerprints, so that kneec can tell when they are stale.
"""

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
    geometry_of,
    json_digest,
    part_name,
    settings_of,
)
from kneec_runtime.plan import Family, Member, Part
from kneec_runtime.plan.repeats import NOT_SETTINGS

_LFS_POINTER = b"version https://git-lfs"
_IN_OTHER_ASPECTS = {"group", "resolution", "model", "members", "encoder_weights", "rename", "ignore"}


def calculation(
    catalog: Catalog, family: Family, members: Sequence[Member] | None = None, *, as_locked: bool = False
) -> Calculation:
    """Returns identifiers for each aspect (weights, geometry and so on) of these members, by default all.

    With `as_locked`, the locked hashes are used and no checkpoint on disk is read.
    """
    members = sorted(family.members if members is None else members, key=lambda member: member.fold or 0)
    weights = _weights(catalog, family, members, as_locked=as_locked)
    return {"weights": weights, **_settings(catalog, family, as_locked=as_locked)}


def differences(then: Calculation, now: Calculation) -> list[str]:
    """Returns the aspects that both calculations record and in which they differ."""
    return [aspect for aspect in then if aspect in now and set(then[aspect]).isdisjoint(now[aspect])]


def identifiers(settings: dict[str, Any]) -> list[str]:
    """Returns the digests of some settings.

    A plug-in gets two: one of its text, and one that ignores comments.
    """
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
        "wheels": [json_digest(_wheel_hashes(catalog, family, as_locked=as_locked))],
    }


def _wheel_hashes(catalog: Catalog, family: Family, *, as_locked: bool) -> list[str]:
    """Returns the hashes of the wheels that can change the family's predictions."""
    if not catalog.user_code.wheels:
        return []
    from kneec.spec.wheels import wheels_in_use  # most commands need not wait for it

    chain = catalog.groups[family.group].chain
    parts = [family.model, *(group.step.model if group.step else group.input for group in chain)]
    plugins = [code for part in parts if (code := getattr(part, "code", None))]
    hashes = []
    for wheel in wheels_in_use(catalog.user_code.wheels, plugins):
        locked = wheel.locked.sha256 if wheel.locked else None
        is_here = catalog.document.files is DISK and wheel.path.is_file()
        hashes.append(cached_sha256(wheel.path) if is_here and not (as_locked and locked) else locked or "")
    return sorted(hashes)


def _weights(catalog: Catalog, family: Family, members: Sequence[Member], *, as_locked: bool) -> list[str]:
    """Returns a digest of the members' files and, if possible, a digest of their tensors.

    The second is known only if `kneec lock` loaded these same files.
    """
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
    """Returns the part's file on this machine, or None if it is missing or is only a Git LFS pointer."""
    if (path := catalog.local_file(part)) is None or not path.is_file():
        return None
    with path.open("rb") as file:
        return None if file.read(len(_LFS_POINTER)) == _LFS_POINTER else path.resolve()


def current_sha256(catalog: Catalog, part: Part) -> str | None:
    """Returns the hash of the part's local file.

    Without such a file, or at a git revision, returns the locked hash.
    """
    path = local_weights(catalog, part) if catalog.document.files is DISK else None
    return cached_sha256(path) if path else part.sha256


def repeated_members(catalog: Catalog, families: Iterable[Family]) -> dict[str, Problem]:
    """Returns a problem for each family with a member that duplicates an earlier one.

    It opens no checkpoint.
    """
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
