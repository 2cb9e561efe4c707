"""Lists a family's members: their files, pins and mounts."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Literal

from kneec.spec.catalog_schema import CatalogFile, FamilyEntry
from kneec.spec.family_problems import FamilyProblems
from kneec.spec.inheritance import DeclaredFamily
from kneec.spec.lock_schema import LockedFamily, Pin, part_name
from kneec.spec.model_schema import CheckpointEntry, ExtraFileEntry, ManifestEntry
from kneec.spec.source_schema import SourceEntry
from kneec.spec.values import MAX_ENTRIES
from kneec_runtime.plan import Member, Mount, Part, digest

FOLD = "{fold}"


def list_checkpoints(
    problems: FamilyProblems, declared: DeclaredFamily, locked: LockedFamily
) -> list[CheckpointEntry]:
    """Expands a family's `checkpoints` into one entry for each member.

    Returns [] after reporting a problem.
    """
    typed, folds = declared.entry.checkpoints, declared.entry.folds
    if isinstance(typed, ManifestEntry):
        return _from_manifest(typed, locked)
    listed = []
    for item in typed if isinstance(typed, list) else [typed] if typed else []:
        entry = CheckpointEntry(file=item) if isinstance(item, str) else item
        if pattern := re.search(r"\{.*?\}|\*", entry.file.replace(FOLD, "")):
            help = f"write {FOLD} where the fold number goes, or list the files one by one"
            problems.report("checkpoints", f"{pattern[0]} is not filled in, since it is not {FOLD}", help)
            return []
        if FOLD not in entry.file + (entry.key or ""):
            listed.append(entry)
        elif entry.fold is not None:
            listed.append(_for_fold(entry, entry.fold))
        elif folds is None:
            help = "give the number of folds, as in `folds: 5`, or list the files one by one"
            problems.report("checkpoints", f"{FOLD} needs `folds`", help, given=("folds",))
            return []
        else:
            listed += [_for_fold(entry, fold) for fold in range(folds)]
    if problem := _list_problem(listed, folds if declared.owns("folds") else None):
        problems.report("checkpoints", *problem, given=("folds",))
        return []
    return listed


def _list_problem(listed: list[CheckpointEntry], folds: int | None) -> tuple[str, str] | None:
    if len(listed) > MAX_ENTRIES:
        return (
            f"a family has at most {MAX_ENTRIES:,} members, not {len(listed):,}",
            "split it into several families",
        )
    if folds not in (None, len(listed)) and all(entry.fold is None for entry in listed):
        help = f"put {FOLD} in the file name, or remove `folds`"
        return f"`folds` is {folds}, but `checkpoints` names {len(listed)}", help
    for (file, key), count in Counter((entry.file, entry.key) for entry in listed).items():
        if count > 1:
            named = f"{file}:{key}" if key else file
            return f"{named} is listed twice", "to give it more weight, put it in a family of its own"
    return None


def _for_fold(entry: CheckpointEntry, fold: int) -> CheckpointEntry:
    key = entry.key and entry.key.replace(FOLD, str(fold))
    return entry.model_copy(update={"file": entry.file.replace(FOLD, str(fold)), "key": key, "fold": fold})


def _from_manifest(typed: ManifestEntry, locked: LockedFamily) -> list[CheckpointEntry]:
    listed = locked.manifests.get(typed.manifest, [])
    if len(listed) == typed.count:
        return [CheckpointEntry(file=item.file, fold=item.fold) for item in listed]
    # Until `lock` has read the manifest, its members can be counted and priced but not found.
    return [CheckpointEntry(file=f"{typed.manifest}#{index}") for index in range(typed.count)]


def extra_files(entry: FamilyEntry, fold: int | None) -> dict[str, tuple[str, str]]:
    """Returns the (source, file) of each of the entry's `extra_files`, with {fold} filled in."""
    files = {}
    for name, typed in sorted(entry.extra_files.items()):
        extra = ExtraFileEntry(file=typed) if isinstance(typed, str) else typed
        file = extra.file if fold is None else extra.file.replace(FOLD, str(fold))
        files[name] = extra.source or entry.source or "", file
    return files


def resolve_members(
    declared: DeclaredFamily, checkpoints: list[CheckpointEntry], catalog: CatalogFile, locked: LockedFamily
) -> tuple[tuple[Member, ...], Part | None]:
    """Returns the family's members with their locked hashes, and their shared frozen encoder, if any."""
    source, frozen = declared.entry.source or "", declared.entry.encoder_weights
    extras = [extra_files(declared.entry, entry.fold) for entry in checkpoints]
    pins = {(source, entry.file): locked.checkpoints.get(entry.file) for entry in checkpoints}
    if frozen:
        pins[frozen.source, frozen.file] = locked.encoder_weights.get(frozen.file)
    pins |= {place: locked.extra_files.get(place[1]) for files in extras for place in files.values()}
    remote = {name: remote_mount(catalog.sources[name], catalog.owner) for name in {name for name, _ in pins}}
    upload = _upload(catalog, {place: pin for place, pin in pins.items() if not remote[place[0]]})

    def part(source: str, file: str, key: str | None = None) -> Part:
        pinned = pin.model_dump() if (pin := pins[source, file]) else {}
        return Part(source=source, file=file, key=key, mount=remote[source] or upload, **pinned)

    members = tuple(
        Member(
            name=f"{declared.name}/{index}",
            checkpoint=(checkpoint := part(source, entry.file, entry.key)),
            fold=entry.fold,
            stages=tuple(locked.stages.get(part_name(checkpoint), "").split()),
            extra_files=tuple((name, part(*place)) for name, place in extras[index].items()),
        )
        for index, entry in enumerate(checkpoints)
    )
    return members, part(frozen.source, frozen.file, frozen.key) if frozen else None


def remote_mount(source: SourceEntry, owner: str | None) -> Mount | None:
    """Returns the Kaggle dataset, model or kernel that a source names, or None if it is only local."""
    reference = source.dataset or source.model or source.kernel
    if reference is None:
        return None
    steps = reference.split("/")
    if len(steps) in (2, 5):
        owner = steps.pop(0)
    kind: Literal["dataset", "model", "kernel"] = (
        "dataset" if source.dataset else "model" if source.model else "kernel"
    )
    return Mount(kind=kind, owner=owner, slug="/".join(steps))


def _upload(catalog: CatalogFile, pins: Mapping[tuple[str, str], Pin | None]) -> Mount:
    """Returns the dataset for a family's local files.

    Its name is a hash of them, so it never needs a new version.
    """
    contents = sorted(
        f"{file} {pin.sha256 if pin else catalog.sources[source].local}"
        for (source, file), pin in pins.items()
    )
    return Mount(kind="dataset", owner=catalog.owner, slug=f"kneec-{digest(str(contents))[:20]}", upload=True)
