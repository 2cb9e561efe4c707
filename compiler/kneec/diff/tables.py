"""Tells whether a family has the same OOF tables on both sides, wherever they lie."""

import hashlib
import re

from kneec.base.files import read_limited
from kneec.diff.sides import Side

_LFS_POINTER = re.compile(rb"version \S+\s+oid sha256:([0-9a-f]{64})")


def has_other_tables(old: Side, was: str, new: Side, name: str) -> bool:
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


def _hashes(side: Side, family: str, file: str) -> set[str]:
    """With either kind of line end, since git may convert them."""
    catalog = side.catalog
    if (locked := catalog.lock.families.get(family)) and file in locked.oof:
        return {locked.oof[file]}
    try:
        data = read_limited(catalog.document.files, catalog.locate(file))
    except OSError:
        return set()
    if pointer := _LFS_POINTER.match(data):
        return {pointer[1].decode()}
    bare = data.replace(b"\r\n", b"\n")
    return {hashlib.sha256(form).hexdigest() for form in (data, bare, bare.replace(b"\n", b"\r\n"))}
