"""Tells whether a family has the same OOF tables on both sides, wherever they lie."""

import hashlib

from kneec.diff.sides import Side
from kneec.files import read_limited


def has_other_tables(old: Side, was: str, new: Side, name: str) -> bool:
    before, after = old.oof_files(was), new.oof_files(name)
    if len(before) != len(after):
        return True
    for old_file, new_file in zip(before, after, strict=True):
        then = _sha256(old, was, old_file)
        now = then and _sha256(new, name, new_file)
        # A table that is neither locked nor at hand has only its path to go by.
        if then != now if now else old_file != new_file:
            return True
    return False


def _sha256(side: Side, family: str, file: str) -> str | None:
    catalog = side.catalog
    if (locked := catalog.lock.families.get(family)) and file in locked.oof:
        return locked.oof[file]
    try:
        return hashlib.sha256(read_limited(catalog.document.files, catalog.locate(file))).hexdigest()
    except OSError:
        return None
