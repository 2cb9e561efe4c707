"""Tells whether a family has the same OOF tables on both sides, wherever they lie."""

from kneec.base.files import DISK, read_limited
from kneec.diff.sides import DiffSide
from kneec.spec.provenance import table_hashes


def has_other_tables(old: DiffSide, was: str, new: DiffSide, name: str) -> bool:
    """Whether the old side's family `was` and the new side's family `name` have different OOF tables."""
    before, after = old.oof_files(was), new.oof_files(name)
    if len(before) != len(after):
        return True
    for old_file, new_file in zip(before, after, strict=True):
        then = _hashes(old, was, old_file)
        now = then and _hashes(new, name, new_file)
        # A table that is neither locked nor at hand has only its path to go by.
        if then.isdisjoint(now) if now else old_file != new_file:
            return True
    return False


def _hashes(side: DiffSide, family: str, file: str) -> set[str]:
    """Returns the hashes that identify an OOF table on one side of a diff.

    A side on disk uses the file's current bytes, and a git revision uses the hash in its lock.
    """
    catalog = side.catalog
    files, path, locked = catalog.document.files, catalog.locate(file), catalog.lock.families.get(family)
    is_on_disk = files is DISK and path.is_file()
    if locked and file in locked.oof and not is_on_disk:
        return {locked.oof[file]}
    try:
        return set(table_hashes(path.read_bytes() if is_on_disk else read_limited(files, path)))
    except OSError:
        return set()
