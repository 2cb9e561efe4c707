"""The edits to plug-in files, as text."""

import difflib
from dataclasses import dataclass

from kneec.diff.roster import Roster
from kneec.diff.sides import Side
from kneec_runtime.plan import Plugin, PluginInput, PluginModel


@dataclass(frozen=True)
class PluginEdit:
    file: str
    old_sha256: str | None
    new_sha256: str
    lines: tuple[str, ...]
    """A unified diff. Of a plug-in that is new to the plan, all of it."""


def plugin_edits(roster: Roster) -> tuple[PluginEdit, ...]:
    """All code that the new kernel would run and the old one did not."""
    was_named = {name: was for was, name in roster.kept_families.items()}
    known = {code.source for name in roster.old.families for code in _code(roster.old, name).values()}
    edits: dict[tuple[str, str], Plugin | None] = {}
    for name in roster.new.families:
        before = _code(roster.old, was_named.get(name, ""))
        for role, code in _code(roster.new, name).items():
            if code.source not in known:
                edits[code.file, code.source] = edits.get((code.file, code.source)) or before.get(role)
    return tuple(
        _edit(old, Plugin(file=file, function="", source=text)) for (file, text), old in edits.items()
    )


def _code(side: Side, name: str) -> dict[str, Plugin]:
    if name not in side.families:
        return {}
    parts = {"model": side.families[name].model, "input": side.inputs[side.families[name].group]}
    return {role: part.code for role, part in parts.items() if isinstance(part, PluginModel | PluginInput)}


def _edit(old: Plugin | None, new: Plugin) -> PluginEdit:
    before = old.source.removesuffix("\n").split("\n") if old else []
    lines = difflib.unified_diff(before, new.source.removesuffix("\n").split("\n"), lineterm="")
    return PluginEdit(new.file, old.sha256 if old else None, new.sha256, tuple(lines)[2:])
