"""Finds the files that a pattern names, on disk or in a git revision."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from kneec.base.files import FileSystem

_NEVER_BY_WILDCARD = {"__pycache__", "kaggle.json", "access_token"}


def matching_files(files: FileSystem, folder: Path, pattern: str) -> Iterator[Path]:
    """Yields the files that match a shell pattern with `*` and `**`. A folder matches all the files in it.

    Wildcards skip hidden files and Kaggle's credentials, so that neither is uploaded by accident.
    """
    whole = Path(os.path.expanduser(pattern.replace("\\", "/")))  # noqa: PTH111 (pathlib raises on `~$a`)
    steps = whole.parts[1:] if whole.anchor else whole.parts
    return _walk(files, folder / whole.anchor, list(steps))


def _walk(files: FileSystem, folder: Path, steps: list[str]) -> Iterator[Path]:
    step, *rest = steps or ["**"]
    if step == "..":
        yield from _walk(files, folder.parent, rest)
        return
    entries = files.entries(folder)
    visible = [name for name in sorted(entries) if name[0] != "." and name not in _NEVER_BY_WILDCARD]
    if step == "**":
        yield from _walk(files, folder, rest) if rest else (folder / n for n in visible if not entries[n])
        for name in visible:
            if entries[name] and not (folder / name).is_symlink():
                yield from _walk(files, folder / name, ["**", *rest])
        return
    for name in [step] if step in entries else [name for name in visible if fnmatchcase(name, step)]:
        if not entries[name]:
            yield from [] if rest else [folder / name]
        elif rest or name == step:
            yield from _walk(files, folder / name, rest)
