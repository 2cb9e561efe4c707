"""The pydantic models of `catalog.lock`, and the digests of settings that it stores."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, ValidationError

from kneec.base.errors import InputError
from kneec.base.files import FileSystem, read_limited
from kneec.spec.values import SourceFile
from kneec_runtime.plan import Compute, Family, Frozen, Input, Part, Plugin, digest
from kneec_runtime.plan.measurements import InputSize, StudyCompute

Calculation = dict[str, list[str]]
"""Identifiers for each aspect of a model, such as its weights. Two values are equal if they share one."""


class Pin(Frozen):
    """The hash and size of a locked file."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int


class WheelContents(Frozen):
    """What a wheel installs, and which Python it needs."""

    modules: list[str]
    """The top-level modules that the wheel installs."""
    requires_python: str = ""


class LockedWheel(Pin, WheelContents):
    """A wheel's hash, with what `build` has to know of it when the file is not on this machine."""


class ManifestMember(Frozen):
    """One checkpoint that a manifest lists."""

    file: SourceFile
    fold: int | None = None


class LockedFamily(Frozen):
    """The lock's entry for one family: the hashes of its files, and what loading them showed."""

    checkpoints: dict[str, Pin] = {}
    encoder_weights: dict[str, Pin] = {}
    extra_files: dict[str, Pin] = {}
    manifests: dict[str, list[ManifestMember]] = {}
    geometry: dict[str, JsonValue] = {}
    """The input and resolution that go with these weights."""
    model: str | None = None
    """A digest of the model settings with which the weights were loaded."""
    compute: Compute | None = None
    measured: StudyCompute | None = None
    input_size: InputSize | None = None
    """For a model that takes arbitrary arrays, `measured` and `input_size` replace `compute`."""
    stages: dict[str, str] = {}
    """For each part that was loaded, `Member.stages` joined by spaces."""
    oof: dict[str, str] = {}
    """The SHA-256 of each OOF table, by its path from the catalog."""
    oof_origins: dict[str, Calculation] = {}
    """The weights and settings that made each of those tables."""
    model_fingerprint: str | None = None
    """For a plug-in, a digest like `model` that ignores the comments and formatting of its code."""
    weights: dict[str, str] = {}
    """For each part that was loaded, a digest of its tensors, which is the same however they were saved."""
    split: str | None = None
    """A digest of each study's fold in the `trained_on` table that goes with these weights."""

    def has_model_of(self, family: Family) -> bool:
        """Whether these weights were loaded into the model that the family now declares."""
        if self.model == model_digest(family):
            return True
        return self.model_fingerprint is not None and self.model_fingerprint == model_fingerprint(family)

    def part_files(self) -> list[tuple[str, str]]:
        """Returns (part name, file name) for each member's checkpoint."""
        pairs = ((part, file) for file in self.checkpoints for part in self.stages)
        return [(part, file) for part, file in pairs if part == file or part.startswith(f"{file}:")]

    def file_identifier(self, part: str, file: str) -> str:
        """Identifies a checkpoint by its file's hash and its key in that file, not by the file's name."""
        return self.checkpoints[file].sha256 + part.removeprefix(file)

    def weight_identifiers(self) -> set[str]:
        """Returns identifiers of every member's weights, both by file hash and by tensor digest."""
        return {self.file_identifier(*pair) for pair in self.part_files()} | set(self.weights.values())


class Lock(Frozen):
    """The contents of `catalog.lock`."""

    format: Literal[1] = 1
    families: dict[str, LockedFamily] = {}
    wheels: dict[str, LockedWheel] = {}
    """The locked wheels, by file name."""
    retired: list[LockedFamily] = []
    """Entries for unused weights and tables, kept so that they are checked if a family uses them again."""

    @property
    def entries(self) -> list[LockedFamily]:
        return [*self.retired, *self.families.values()]

    def text(self) -> str:
        """Returns the lock as the JSON text that is written to disk."""
        families = {
            name: self.families[name].model_dump(exclude_defaults=True) for name in sorted(self.families)
        }
        others = self.model_dump(include={"wheels", "retired"}, exclude_defaults=True)
        text = json.dumps({"format": self.format, "families": families, **others}, indent=1)
        # Each list of numbers or words on one line, so that a diff of the lock is short.
        return re.sub(r'\[\n[-+.,"\w\s]+\]', lambda items: json.dumps(json.loads(items[0])), text) + "\n"


def lock_path(catalog: Path) -> Path:
    """Returns the path of the catalog's `.lock` file."""
    return catalog.with_suffix(".lock")


def read_lock(catalog: Path, files: FileSystem) -> Lock:
    """Reads the lock that belongs to a catalog. Returns an empty lock if there is no such file."""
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


def json_digest(value: object) -> str:
    """Returns a short hash of a JSON value that does not depend on the order of its keys."""
    return digest(json.dumps(value, sort_keys=True))[:16]


def part_name(part: Part) -> str:
    """Returns `FILE`, or `FILE:KEY` for weights that are under a key of their file."""
    return f"{part.file}:{part.key}" if part.key else part.file


def settings_of(value: Frozen) -> dict[str, Any]:
    """Returns a model's or an input's settings as the lock stores them, with any plug-in as its hash.

    Defaults are left out, so that adding a setting to kneec leaves old locks valid.
    """
    settings = value.model_dump(mode="json", exclude_defaults=True)
    if isinstance(code := getattr(value, "code", None), Plugin):
        settings["code"] = f"{code.function}@{code.sha256[:16]}"
        settings["code_fingerprint"] = f"{code.function}@{code.fingerprint[:16]}"
        settings["options"] = code.options
    return settings


def geometry_of(settings: Input, resolution: int) -> dict[str, JsonValue]:
    """Returns the input settings and the resolution, which together decide the pixels that a model sees."""
    return {"recipe": settings.recipe, **settings_of(settings), "resolution": resolution}


def geometry_changes(locked: dict[str, JsonValue], declared: dict[str, JsonValue]) -> str:
    """Describes the differences that can change pixels, or returns "".

    A 0.1.0 lock has no `code_fingerprint`.
    """
    same_code = locked.get("code_fingerprint") == declared.get("code_fingerprint")
    harmless = {"planes", "code_fingerprint", *(["code"] if same_code else [])}
    keys = [key for key in declared | locked if locked.get(key) != declared.get(key) and key not in harmless]
    return ", ".join(f"{key} {locked.get(key, 'default')} -> {declared.get(key, 'default')}" for key in keys)


def model_digest(family: Family) -> str:
    """Returns a digest of the settings that decide whether the family's checkpoints load into its model."""
    return _model_digest(family, without="code_fingerprint")


def model_fingerprint(family: Family) -> str | None:
    """Like `model_digest`, but ignores comments in a plug-in's code. Returns None for a built-in model."""
    return _model_digest(family, without="code") if family.model.kind == "plugin" else None


def _model_digest(family: Family, without: str) -> str:
    model = {key: value for key, value in settings_of(family.model).items() if key != without}
    frozen = family.encoder_weights and part_name(family.encoder_weights)
    extra_files = [name for name, _ in family.members[0].extra_files]
    added: list[object] = [family.ignore, extra_files] if family.ignore or extra_files else []  # not in 0.1.0
    added += [{"findings": family.findings}] if family.findings else []
    return json_digest([model, family.rename, frozen, *added])
