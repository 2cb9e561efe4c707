"""Fingerprints a set of studies, so that a selected spec can record which studies it was selected on."""

import hashlib
from collections.abc import Iterable

_SAMPLE = 8


def _hashes(studies: Iterable[str]) -> list[str]:
    return [hashlib.sha256(study.encode()).hexdigest()[:16] for study in studies]


def study_fingerprint(studies: Iterable[str]) -> str:
    """Returns the hashes of a fixed sample of the studies, which still match if a few studies come or go."""
    return "-".join(digest[8:] for digest in sorted(_hashes(studies))[:_SAMPLE])


def matches_fingerprint(mark: str | None, studies: Iterable[str]) -> bool:
    """Whether any study in the fingerprint's sample is among `studies`."""
    return bool(mark and {digest[8:] for digest in _hashes(studies)}.intersection(mark.split("-")))
