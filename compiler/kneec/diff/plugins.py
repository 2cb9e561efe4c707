"""Produces unified diffs of the plug-in files that changed."""

import difflib
from dataclasses import dataclass

from kneec.diff.families import FamilyComparer
from kneec.diff.sides import DiffSide
from kneec_runtime.plan import CodeFile, Plugin


@dataclass(frozen=True)
class PluginEdit:
    """One plug-in file that was added or edited."""

    file: str
    old_sha256: str | None
    new_sha256: str
    lines: tuple[str, ...]
    """The lines of its unified diff. A new file appears in full, and a binary file has no lines."""


def plugin_edits(comparer: FamilyComparer) -> tuple[PluginEdit, ...]:
    """Returns an edit for every code or configuration file that is new or different in the new kernel."""
    was_named = {name: was for was, name in comparer.kept_families.items()}
    old_plugins = comparer.old.plan.plugins if comparer.old.plan else ()
    known = {file.sha256 for plugin in old_plugins for file in _files(plugin).values()}
    edits: dict[CodeFile, CodeFile | None] = {}
    for name in comparer.new.families:
        before = _plugins(comparer.old, was_named.get(name, ""))
        for role, plugin in _plugins(comparer.new, name).items():
            earlier = _files(before[role]) if role in before else {}
            for place, file in _files(plugin).items():
                # An edit that makes one file equal to another is still an edit.
                if file.sha256 not in known or earlier.get(place, file).sha256 != file.sha256:
                    edits[file] = edits.get(file) or earlier.get(place)
    return tuple(_edit(old, new) for new, old in edits.items())


def _plugins(side: DiffSide, name: str) -> dict[str, Plugin]:
    if name not in side.families:
        return {}
    family = side.families[name]
    read, *made = side.groups[family.group].chain
    steps = {f"step {depth}": group.step.model for depth, group in enumerate(made) if group.step}
    parts = {"model": family.model, "input": read.input, **steps}
    return {role: part.code for role, part in parts.items() if hasattr(part, "code")}


def _files(plugin: Plugin) -> dict[str, CodeFile]:
    """Returns a plug-in's files by path.

    Its main file is under "", so that it is compared even if renamed.
    """
    others = {file.path: file.model_copy(update={"needed": True}) for file in plugin.files}
    return {"": CodeFile.of(plugin.path, plugin.source.encode()), **others}


def _edit(old: CodeFile | None, new: CodeFile) -> PluginEdit:
    lines = difflib.unified_diff(_lines(old), _lines(new), lineterm="")
    return PluginEdit(new.path, old.sha256 if old else None, new.sha256, tuple(lines)[2:])


def _lines(file: CodeFile | None) -> list[str]:
    return file.content.removesuffix("\n").split("\n") if file and file.content and not file.binary else []
