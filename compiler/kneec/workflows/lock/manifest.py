"""Reads a manifest that lists a family's checkpoints, and compares its input settings with the catalog's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Json, ValidationError

from kneec.base.errors import CheckError, Problem
from kneec.base.files import DISK, read_limited
from kneec.base.text import counted
from kneec.spec.lock_schema import ManifestMember
from kneec.spec.values import SourceFile
from kneec_runtime.plan import BuiltinModel, Family, Input, SlotsInput

# How the public manifests spell each older rule.
_OLDER_RULES = {
    "fallback": ("slot_fallback", True),
    "order": ("order", "dominant_axis"),
    "side": ("lat", "corner_x"),
    "undecodable": ("decode_fill", "zero"),
}
_SLOT_NAMES = ["SAG_FLUID_FS", "COR_FLUID_FS", "AX_FLUID_FS", "SAG_FLUID_NOFS", "COR_T1", "SAG_T1"]


class _Entry(BaseModel):
    """One member in a manifest."""

    file: SourceFile
    fold: int | None = None
    pixel_group: Json[dict[str, Any]] | dict[str, Any] = {}
    config: dict[str, Any] = {}


class _Manifest(BaseModel):
    """The part of a manifest file that kneec reads."""

    members: list[_Entry]


def read_manifest(path: Path, count: int, family: Family, settings: Input) -> list[ManifestMember]:
    """Returns the members that a manifest lists. Raises CheckError if it disagrees with the catalog."""
    try:
        entries = _Manifest.model_validate_json(
            read_limited(DISK, path).decode("utf-8-sig", "replace")
        ).members
    except OSError as error:
        raise CheckError(f"{family.name}: cannot read {path}: {error.strerror}") from None
    except ValidationError as failure:
        first = failure.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise CheckError(f"{family.name}: {path.name} is not a manifest: {where} {first['msg']}") from None
    if len(entries) != count:
        message = (
            f"{family.name}: {path.name} lists {counted(len(entries), 'member')}, but `count` is {count}"
        )
        raise CheckError(message, help=f"set `count: {len(entries)}` in the catalog")
    if len({entry.file for entry in entries}) < count:
        raise CheckError(
            f"{family.name}: {path.name} lists a file twice",
            help="list the files under `checkpoints` in place of the manifest",
        )
    problems = [
        Problem(
            f"{family.name}: {path.name} has members with {key} {stated}, but the catalog gives {declared}",
            help="correct the catalog, or list the files of each geometry as a family of their own",
        )
        for entry in entries
        for key, stated, declared in _statements(entry, family, settings)
        if stated is not None and stated != declared
    ]
    if problems:
        raise CheckError(*problems)
    return [ManifestMember(file=entry.file, fold=entry.fold) for entry in entries]


def _statements(entry: _Entry, family: Family, settings: Input) -> Iterator[tuple[str, Any, Any]]:
    """Yields each setting that both a manifest and the catalog can state.

    Each is a tuple of its key, the manifest's value or None, and the catalog's value.
    """
    if isinstance(family.model, BuiltinModel):
        yield "features", entry.config.get("pool"), family.model.features
        yield "slot_prior", entry.config.get("prior"), family.model.slot_prior
    pixels = entry.pixel_group
    if not pixels:
        return
    if not isinstance(settings, SlotsInput):
        yield "recipe", "slots", settings.recipe
        return
    yield "size", pixels.get("img"), settings.size
    yield "resolution", pixels.get("img"), family.resolution
    yield "slices", pixels.get("slices"), settings.slices
    yield "slices a window", pixels.get("group"), 3
    yield "crop_mm", pixels.get("crop_mm"), settings.crop_mm
    yield "span", pixels.get("band"), list(settings.span)
    is_usual = settings.slots == SlotsInput.model_fields["slots"].get_default(call_default_factory=True)
    if is_usual or pixels.get("slots") == _SLOT_NAMES:
        yield "slots", pixels.get("slots"), _SLOT_NAMES if is_usual else "a list of its own"
    rules = pixels["rules"] if isinstance(pixels.get("rules"), dict) else {}
    older = [name for name, (key, value) in _OLDER_RULES.items() if rules.get(key) == value]
    yield "older_rules", older, list(settings.older_rules)
