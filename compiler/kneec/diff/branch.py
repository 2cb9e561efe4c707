"""Finds a repository's specs, and reads each as it was at the merge base and as it is now."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from kneec.base import yaml_nodes
from kneec.base.errors import InputError
from kneec.base.files import DISK, Files
from kneec.base.git import Repository
from kneec.diff.sides import Side, exists, no_such_spec, read_side
from kneec.spec.catalog import Catalog
from kneec.spec.spec_schema import SpecFile

_CATALOG = SpecFile.model_fields["catalog"].default


def read_branch(base: str, named: Sequence[Path], closing: ExitStack) -> list[tuple[Side, Side]]:
    """Both sides of the specs named, or else of all in the repository."""
    repository = closing.enter_context(Repository(Path.cwd()))
    revision = repository.merge_base(base)
    listed = [] if named else sorted({*repository.working_files(), *repository.files_at(revision)})
    found = [
        Path(os.path.relpath(path))
        for path in listed
        if path.suffix.lower() in (".yaml", ".yml") and (is_spec(path, DISK) or is_spec(path, revision))
    ]
    then: dict[Path, Catalog] = {}
    now: dict[Path, Catalog] = {}
    pairs = [
        (read_side(path, revision, then), read_side(path, DISK, now))
        for path in dict.fromkeys(named or found)
    ]
    if missing := [no_such_spec(new) for old, new in pairs if old.absent and new.absent]:
        raise InputError(*missing)
    # A spec that was broken before, and that the branch leaves alone, is not the branch's fault.
    return [(old, new) for old, new in pairs if named or not new.errors or _is_touched(new.path, revision)]


class _Recording:
    """Notes all that is read, files that are absent too."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.seen: dict[Path, bytes | None] = {}

    def label(self, path: Path) -> str:
        return self.files.label(path)

    def read(self, path: Path) -> bytes:
        self.seen[path] = None
        data = self.files.read(path)
        self.seen[path] = data.replace(b"\r\n", b"\n")
        return data


def _is_touched(path: Path, revision: Files) -> bool:
    then, now = _Recording(revision), _Recording(DISK)
    read_side(path, then)
    read_side(path, now)
    return then.seen != now.seen


def is_spec(path: Path, files: Files) -> bool:
    """Also for a spec with a mistake in it, which a reviewer has to hear of."""
    keys = {} if path.name == _CATALOG else _top_level(path, files)
    marks = ("reducer" in keys) + ("families" in keys and not isinstance(keys["families"], dict))
    foreign = len(keys.keys() - SpecFile.model_fields.keys())
    if marks == 2 and not foreign:
        return True
    mostly_known = marks == 2 or (marks == 1 and 2 * foreign <= len(keys))
    return mostly_known and ("catalog" in keys or exists(path.parent / _CATALOG, files))


def _top_level(path: Path, files: Files) -> dict[str, Any]:
    try:
        text = files.read(path).decode("utf-8-sig", "replace")
    except OSError:
        return {}
    if "families" not in text and "reducer" not in text:
        return {}
    try:
        root = yaml_nodes.parse(text, lambda *_: None)
    except yaml.YAMLError:
        # Of a broken file, a key with nothing after it on its line is taken for a mapping.
        return {key: rest or {} for key, rest in re.findall(r"^(\w+) *: *([^\s#]?)", text, re.MULTILINE)}
    return root.value if root and isinstance(root.value, dict) else {}
