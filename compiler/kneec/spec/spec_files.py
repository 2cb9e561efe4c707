"""Decides which files are specs and which are catalogs, for every command."""

import re
from pathlib import Path

import yaml

from kneec.base import yaml_nodes
from kneec.base.files import DISK, FileSystem, exists
from kneec.base.yaml_document import Document
from kneec.spec.spec_schema import SpecFile

SPEC_SUFFIXES = (".yaml", ".yml")
_DEFAULT_CATALOG = SpecFile.model_fields["catalog"].default


def has_spec_suffix(path: Path) -> bool:
    return path.suffix.lower() in SPEC_SUFFIXES


def has_reducer(document: Document) -> bool:
    """Whether the file has a `reducer` key, which every valid spec has and no catalog does."""
    return "reducer" in document.names()


def is_catalog(document: Document) -> bool:
    """Whether a file that was given as a spec is really a catalog, with `families` as a mapping."""
    return bool(document.names("families")) and not has_reducer(document)


def specs_in(folder: Path) -> list[Path]:
    """Returns the spec files directly inside a folder, sorted by name."""
    return sorted(path for path in folder.glob("*") if is_spec(path))


def is_spec(path: Path, files: FileSystem = DISK) -> bool:
    """Whether the file is meant as a spec, even one with a mistake in it, which its author has to hear of.

    A spec has a `reducer` and lists its `families`, where a catalog describes them in a mapping. Other tools'
    settings may use those keys too, so a file that lacks one or has unknown keys must also have a catalog.
    """
    keys = _top_level_keys(path, files) if has_spec_suffix(path) and path.name != _DEFAULT_CATALOG else {}
    required = ("reducer" in keys) + ("families" in keys and not isinstance(keys["families"], dict))
    unknown = len(keys.keys() - SpecFile.model_fields.keys())
    if required == 2 and not unknown:
        return True
    mostly_known = required == 2 or (required == 1 and 2 * unknown <= len(keys))
    return mostly_known and ("catalog" in keys or exists(path.parent / _DEFAULT_CATALOG, files))


def _top_level_keys(path: Path, files: FileSystem) -> dict[str, object]:
    try:
        text = files.read(path).decode("utf-8-sig", "replace")
    except OSError:
        return {}
    if "families" not in text and "reducer" not in text:
        return {}
    try:
        root = yaml_nodes.parse(text, lambda *_: None)
    except yaml.YAMLError:
        # In a broken file, a key with nothing after it on its line is taken for a mapping.
        return {key: rest or {} for key, rest in re.findall(r"^(\w+) *: *([^\s#]?)", text, re.MULTILINE)}
    return root.value if root and isinstance(root.value, dict) else {}
