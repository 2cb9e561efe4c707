"""Finds a repository's specs, and reads each as it was at the merge base and as it is now."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from kneec.base.errors import InputError
from kneec.base.files import DISK
from kneec.base.git import Repository
from kneec.base.portable import relative_path
from kneec.diff.sides import DiffSide, no_such_spec, read_side
from kneec.spec.catalog import Catalog
from kneec.spec.spec_files import is_spec


def read_branch(base: str, named: Sequence[Path], closing: ExitStack) -> list[tuple[DiffSide, DiffSide]]:
    """Returns the old and new side of each named spec, or by default of every spec in the repository."""
    repository = closing.enter_context(Repository(Path.cwd()))
    revision = repository.merge_base(base)
    listed = [] if named else sorted(repository.paths(revision))
    found = [Path(relative_path(path)) for path in listed if is_spec(path) or is_spec(path, revision)]
    then: dict[Path, Catalog] = {}
    now: dict[Path, Catalog] = {}
    pairs = [
        (read_side(path, revision, then), read_side(path, DISK, now))
        for path in dict.fromkeys(named or found)
    ]
    if missing := [no_such_spec(new) for old, new in pairs if old.absent and new.absent]:
        raise InputError(*missing)
    # A spec that was already broken is not the branch's fault, unless the branch adds a mistake to it.
    return [(old, new) for old, new in pairs if named or not new.errors or _mistakes(new) - _mistakes(old)]


def _mistakes(side: DiffSide) -> set[tuple[str | None, str | None]]:
    """Identifies each error by the text of its line and by its help.

    Its message and place cannot be used, because they name the revision.
    """
    return {(error.place.text if error.place else None, error.help) for error in side.errors}
