"""Locks the families' OOF tables, and reports those that have gone stale."""

from collections.abc import Collection

from kneec.oof.lock_records import TableRecorder, with_entries
from kneec.spec.catalog import Catalog
from kneec.spec.lock_schema import LockedFamily
from kneec.spec.provenance import staleness
from kneec.workflows.lock.report import LockReport


def record_tables(
    catalog: Catalog,
    entries: dict[str, LockedFamily],
    names: list[str],
    report: LockReport,
    *,
    accept_oof: Collection[str],
    accept_split: Collection[str],
) -> None:
    """Records the OOF tables of the named families in `entries`. Their weights must be pinned already."""
    recorder = TableRecorder(catalog, with_entries(catalog, entries))
    for name in names:
        former = entries.get(name, LockedFamily())
        has_failed = name in catalog.families and name not in report.states
        if has_failed and (former.checkpoints or former.oof_origins):
            continue
        accepted = ["split"] if name in accept_split else []
        records = recorder.record(name, accept_all=name in accept_oof, accepted=accepted)
        if has_failed:  # A table must not be tied to weights or settings that are about to be corrected.
            records.entry = records.entry.model_copy(update={"oof_origins": {}})
        if records.problem:
            report.problems.append(records.problem)
        elif records.stale:
            advice = (
                "make the table again with `kneec run --oof`, "
                f"or keep it with `kneec lock --accept-oof {name}`"
            )
            report.say(name, f"its OOF table is now refused, as {staleness(records.stale)}: {advice}")
        elif records.entry.oof != former.oof or name in accept_oof:
            report.say(name, "OOF recorded")
        if records.entry != former:
            entries[name] = records.entry
