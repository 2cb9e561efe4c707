"""Finds a repository's specs, and reads each as it was at the merge base and as it is now."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from kneec.base.errors import InputError
from kneec.base.files import DISK, Files
from kneec.base.git import Repository
from kneec.diff.sides import Side, no_such_spec, read_side
from kneec.spec.catalog import Catalog
from kneec.spec.spec_files import is_spec


def read_branch(base: str, named: Sequence[Path], closing: ExitStack) -> list[tuple[Side, Side]]:
    """Both sides of the specs named, or else of all in the repository."""
    repository = closing.enter_context(Repository(Path.cwd()))
    revision = repository.merge_base(base)
    listed = [] if named else sorted(repository.paths(revision))
    found = [Path(os.path.relpath(path)) for path in listed if is_spec(path) or is_spec(path, revision)]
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
