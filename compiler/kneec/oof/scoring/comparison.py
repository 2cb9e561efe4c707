"""Measures the change in OOF score from one spec to another, for `kneec diff`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneec.base.errors import InputError
from kneec.oof.bank.store import TableStore
from kneec.oof.scoring.auc import primary_score
from kneec.oof.scoring.bootstrap import RESAMPLES, Interval, paired_contrast
from kneec.oof.scoring.ensembles import Ensemble
from kneec.spec.spec import Spec


@dataclass(frozen=True)
class MeasuredChange:
    """The primary scores of an old and a new spec.

    Both are scored on the studies that they share, against the new spec's labels.
    """

    old: float
    new: float
    change: Interval
    studies: int
    moved: dict[str, Interval]
    """The findings whose interval excludes zero, with the largest change first."""
    selected: tuple[str, ...]
    """Which of "old" and "new" were selected on these same studies."""
    synthetic: bool


@dataclass(frozen=True)
class SpecComparison:
    """The result of comparing two specs on their OOF tables, or the reason why they cannot be compared."""

    measured: MeasuredChange | None = None
    """None if a table is unavailable, or if both sides give the very same OOF predictions."""
    unavailable: str | None = None
    """Why there is no OOF to compare, on one line."""
    measured_windows: frozenset[str] = frozenset()
    """The families that were scored at the window count that each side gives them, from stored counts."""


def compare(old: Spec, new: Spec, resamples: int = RESAMPLES, seed: int = 0) -> SpecComparison:
    """Compares two specs on their OOF tables.

    A missing or invalid table gives `unavailable`, not an error.
    """
    try:
        return _compare(old, new, resamples, seed)
    except InputError as error:
        return SpecComparison(unavailable=error.problems[0].message.replace("\n", " "))


def _compare(old: Spec, new: Spec, resamples: int, seed: int) -> SpecComparison:
    findings = new.catalog.competition.findings
    if old.catalog.competition.findings != findings:
        return SpecComparison(unavailable="the two sides have different findings")
    paths = [s.catalog.locate(f) for s in (new, old) for n in s.family_names for f in s.catalog.oof_files(n)]
    old_store, store = (TableStore(spec.catalog, as_locked=True, elsewhere=paths) for spec in (old, new))
    old_store.share_parsing_with(store)
    sides = {"old": Ensemble.of_spec(old, old_store), "new": Ensemble.of_spec(new, store)}
    tables = [table for side in sides.values() for table in side.tables.values()]
    bank = store.bank(tables)
    before, after = (side.scores(bank) for side in sides.values())
    # A side that lacks a finding cannot be built, but the two can still be compared on the others.
    lacking = np.isnan(before + after)
    before, after = (np.where(lacking, np.nan, scores) for scores in (before, after))
    counted = _with_stored_windows([(old, old_store), (new, store)])
    if np.array_equal(before, after, equal_nan=True):
        return SpecComparison(measured_windows=counted)
    labels = bank.primary_labels
    if np.isnan(old_score := primary_score(before, labels)):
        return SpecComparison(unavailable="no finding has both a positive and a negative label")
    contrast = paired_contrast([(1, after), (-1, before)], labels, resamples, seed)
    moved = [
        (f, each) for f, each in zip(findings, contrast.findings, strict=True) if each and each.excludes_zero
    ]
    measured = MeasuredChange(
        old=old_score,
        new=primary_score(after, labels),
        change=contrast.primary,
        studies=len(bank.studies),
        moved=dict(sorted(moved, key=lambda pair: -abs(pair[1].delta))),
        selected=tuple(name for name, side in sides.items() if side.was_selected_here()),
        synthetic=bank.synthetic,
    )
    return SpecComparison(measured, measured_windows=counted)


def _with_stored_windows(sides: Sequence[tuple[Spec, TableStore]]) -> frozenset[str]:
    """The families that have stored counts on some side, and whose count is known on every side."""
    stored, unknown = set(), set()
    for spec, store in sides:
        for name in spec.family_names:
            family, counts = spec.catalog.families.get(name), store.window_counts(name)
            count = spec.file.windows.get(name, family and family.windows)
            if counts and count in counts.counts:
                stored.add(name)
            elif counts or name in spec.file.windows:
                unknown.add(name)
    return frozenset(stored - unknown)
