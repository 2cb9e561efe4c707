"""The mark by which a selected spec remembers the studies that it was selected on."""

import hashlib
from collections.abc import Iterable

_SAMPLE = 8


def _hashes(studies: Iterable[str]) -> list[str]:
    return [hashlib.sha256(study.encode()).hexdigest()[:16] for study in studies]


def study_fingerprint(studies: Iterable[str]) -> str:
    """A fixed sample of them, hashed: a bank that gains or loses a few rows is still recognised."""
    return "-".join(digest[8:] for digest in sorted(_hashes(studies))[:_SAMPLE])


def matches_fingerprint(mark: str | None, studies: Iterable[str]) -> bool:
    return bool(mark and {digest[8:] for digest in _hashes(studies)}.intersection(mark.split("-")))
