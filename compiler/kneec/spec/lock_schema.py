"""The lock file's contents."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, ValidationError

from kneec.base.errors import InputError
from kneec.base.files import Files, read_limited
from kneec.spec.values import SourceFile
from kneec_runtime.plan import Compute, Family, Frozen, Input, Part, Plugin, digest


class Pin(Frozen):
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int


class WheelContents(Frozen):
    modules: list[str]
    """The top-level modules that the wheel installs."""
    requires_python: str = ""


class LockedWheel(Pin, WheelContents):
    """A wheel's hash, with what `build` has to know of it when the file is not on this machine."""


class Listed(Frozen):
    file: SourceFile
    fold: int | None = None


class LockedFamily(Frozen):
    checkpoints: dict[str, Pin] = {}
    encoder_weights: dict[str, Pin] = {}
    extra_files: dict[str, Pin] = {}
    manifests: dict[str, list[Listed]] = {}
    geometry: dict[str, JsonValue] = {}
    """The input and resolution that go with these weights."""
    model: str | None = None
    """A digest of the model that they were loaded into."""
    compute: Compute | None = None
    stages: dict[str, str] = {}
    """For each part that was loaded, `Member.stages` joined by spaces."""
    oof: dict[str, str] = {}
    """The SHA-256 of each OOF table, by its path from the catalog."""


class Lock(Frozen):
    format: Literal[1] = 1
    families: dict[str, LockedFamily] = {}
    wheels: dict[str, LockedWheel] = {}
    """By file name."""

    def text(self) -> str:
        families = {
            name: self.families[name].model_dump(exclude_defaults=True) for name in sorted(self.families)
        }
        wheels = self.model_dump(include={"wheels"}, exclude_defaults=True)
        text = json.dumps({"format": self.format, "families": families, **wheels}, indent=1)
        # Each list of numbers on one line, so that a diff of the lock is short.
        return re.sub(r"\[\n[-+.,e0-9\s]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text) + "\n"


def lock_path(catalog: Path) -> Path:
    return catalog.with_suffix(".lock")


def read_lock(catalog: Path, files: Files) -> Lock:
    path = lock_path(catalog)
    try:
        return Lock.model_validate_json(read_limited(files, path).decode("utf-8-sig", "replace"))
    except FileNotFoundError:
        return Lock()
    except OSError as error:
        raise InputError(f"cannot read {files.label(path)}: {error.strerror}") from None
    except ValidationError as failure:
        first = min(failure.errors(), key=lambda error: error["loc"] != ("format",))
        where = "".join(f"{step}: " for step in first["loc"])
        raise InputError(
            f"{files.label(path)} is not a lock that this kneec reads: {where}{first['msg']}",
            help="restore it from git, upgrade kneec, or delete it and run `kneec lock`",
        ) from None


def part_name(part: Part) -> str:
    return f"{part.file}:{part.key}" if part.key else part.file


def _settings(value: Frozen) -> dict[str, Any]:
    """Without defaults, so that a setting added later leaves old locks valid; a plug-in by its hash."""
    settings = value.model_dump(mode="json", exclude_defaults=True)
    if isinstance(code := getattr(value, "code", None), Plugin):
        settings["code"] = f"{code.function}@{code.sha256[:16]}"
        settings["options"] = code.options
    return settings


def geometry_of(settings: Input, resolution: int) -> dict[str, JsonValue]:
    return {"recipe": settings.recipe, **_settings(settings), "resolution": resolution}


def geometry_changes(locked: dict[str, JsonValue], declared: dict[str, JsonValue]) -> str:
    keys = [key for key in declared | locked if locked.get(key) != declared.get(key)]
    return ", ".join(f"{key} {locked.get(key, 'default')} -> {declared.get(key, 'default')}" for key in keys)


def model_digest(family: Family) -> str:
    frozen = family.encoder_weights and part_name(family.encoder_weights)
    extra_files = [name for name, _ in family.members[0].extra_files]
    added = [family.ignore, extra_files] if family.ignore or extra_files else []  # not in format 1
    return digest(json.dumps([_settings(family.model), family.rename, frozen, *added], sort_keys=True))[:16]
