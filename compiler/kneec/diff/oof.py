"""Decides which changes the stored OOF predictions can measure, and measures those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kneec.base.files import DISK, exists
from kneec.diff.changes import Change
from kneec.diff.families import FamilyComparer
from kneec.diff.sides import DiffSide
from kneec.diff.tables import has_other_tables
from kneec_runtime.plan.layout import counts_file

if TYPE_CHECKING:
    from kneec.oof.scoring.comparison import MeasuredChange

_WORDS = {"members": "weights", "checkpoint": "weights", "stages": "weights", "input": "geometry"}


@dataclass(frozen=True)
class OofEffect:
    """A diff's effect on the OOF score.

    If `measured` and `unavailable` are both None, it cannot be measured.
    """

    measured: "MeasuredChange | None" = None
    unavailable: str | None = None
    unmeasurable: tuple[str, ...] = ()
    """The changes that the stored tables cannot show, and that `measured` therefore leaves out."""


def measure_oof_effect(comparer: FamilyComparer, changes: Sequence[Change]) -> OofEffect | None:
    """Measures the effect of the changes on the OOF score.

    Returns None if no prediction changes or has OOF.
    """
    old, new = comparer.old, comparer.new
    if old.spec is None or new.spec is None or not {"blend", "members"} & {c.effect for c in changes}:
        return None
    if not any(side.oof_files(name) for side in (old, new) for name in side.shares):
        return None
    unseen = [change for change in changes if change.effect == "members" and change.scope != "group"]
    edited = {change.subject for change in unseen}
    kept = comparer.kept_families.items()
    retabled = {name for was, name in kept if name in edited and has_other_tables(old, was, new, name)}
    hidden = [change for change in unseen if not _is_in_new_table(change, retabled, comparer)]
    partial = [name for spec in (old.spec, new.spec) for name in spec.partial_families]
    named = [_what(change) for change in hidden if change.field != "members" or change.subject not in partial]
    named += [("the choice of members", name) for name in partial]
    named += _unseen_in_newcomers(changes, comparer)
    unmeasurable = _listed(named)
    is_blend_changed = any(change.effect == "blend" for change in changes)
    has_counts = any(what == "windows" and _has_counts_file(new, name) for what, name in named)
    if len(hidden) == len(unseen) and not is_blend_changed and not has_counts:
        return OofEffect(unmeasurable=unmeasurable)
    if reason := _plainly_unavailable(old, new):
        return OofEffect(unavailable=reason, unmeasurable=unmeasurable)

    from kneec.oof.scoring.comparison import compare  # It loads numpy, which takes longer than all the rest.

    comparison = compare(old.spec, new.spec)
    measured = comparison.measured
    if measured and not any((measured.change.delta, measured.change.low, measured.change.high)):
        measured = None
    counted = {("windows", name) for name in comparison.measured_windows}
    return OofEffect(
        measured, comparison.unavailable, _listed([each for each in named if each not in counted])
    )


def _has_counts_file(side: DiffSide, family: str) -> bool:
    """Whether the family may have predictions at every window count. Only reading the file can tell."""
    catalog = side.catalog
    paths = (
        (counts_file(catalog.locate(file)) for file in catalog.oof_files(family))
        if family in side.shares
        else ()
    )
    return any(path.exists() or exists(path, catalog.document.files) for path in paths)


def _is_in_new_table(change: Change, retabled: set[str], comparer: FamilyComparer) -> bool:
    """Whether a family's new OOF table reflects this change. It never reflects a spec's own `windows`."""
    own_windows = any(
        side.spec and change.subject in side.spec.file.windows for side in (comparer.old, comparer.new)
    )
    return (
        change.scope == "family"
        and change.subject in retabled
        and not (change.field == "windows" and own_windows)
    )


def _what(change: Change) -> tuple[str, str]:
    field = change.field.partition(".")[0]
    return _WORDS.get(field, "plug-in" if field == "code" else field), change.subject


def _unseen_in_newcomers(changes: Sequence[Change], comparer: FamilyComparer) -> Iterator[tuple[str, str]]:
    """Yields the settings of added and removed families and blends that their OOF tables do not reflect."""
    for change in changes:
        side = {"added": comparer.new, "removed": comparer.old}.get(change.field)
        name = change.subject
        if side and change.scope == "blend" and name in side.blends and side.blends[name].fold_reducer:
            yield "fold_reducer", name
        family = side.families.get(name) if side and change.scope == "family" else None
        if side and family and family.windows != side.catalog.families[name].windows:
            yield "windows", name


def _listed(unseen: list[tuple[str, str]]) -> tuple[str, ...]:
    subjects: dict[str, list[str]] = {}
    for what, subject in dict.fromkeys(unseen):
        subjects.setdefault(what, []).extend([] if subject.startswith("(") else [subject])
    return tuple(f"{what} of {_few(names)}" if names else what for what, names in subjects.items())


def _few(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"


def _plainly_unavailable(old: DiffSide, new: DiffSide) -> str | None:
    """Returns a reason why there is no OOF to compare, if one can be found without reading a table."""
    if without := sorted({name for side in (old, new) for name in side.shares if not side.oof_files(name)}):
        return f"there is no OOF for {_few(without)}"
    catalog = new.catalog
    if not catalog.primary:
        return "the catalog has no `references` to score against"
    for name in catalog.primary:
        path = catalog.locate(catalog.references[name].file)
        if not (path.exists() or exists(path, catalog.document.files)):
            return f"the labels {DISK.label(path)} are not here"
    return None
