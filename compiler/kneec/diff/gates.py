"""The checks that make `kneec diff` fail."""

from collections.abc import Collection, Iterator

from kneec.base.errors import Problem
from kneec.diff.changes import equal
from kneec.diff.compare import Diff


def failed_gates(diff: Diff, fail_on: Collection[str], max_added_minutes: float | None) -> Iterator[Problem]:
    """Yields a problem for each `--fail-on` or `--max-added-minutes` condition that the diff meets."""
    label, after = diff.new.label, diff.new_budget
    if "change" in fail_on and diff.changed:
        is_certain = not diff.changes or any(change.effect != "unknown" for change in diff.changes)
        yield Problem(f"{label} {'changes' if is_certain else 'may have changed'} (--fail-on change)")
    if after is None:
        return
    if "unbuildable" in fail_on and diff.build_check:
        yield from diff.build_check.problems
    if after.unpriced and ("over-cap" in fail_on or max_added_minutes is not None):
        yield Problem(f"{label} cannot pass a check of its minutes: {', '.join(after.unpriced)} has no price")
    if "over-cap" in fail_on and (overruns := after.time_overruns + after.cost.memory_overruns()):
        yield Problem(f"{label} does not fit: {'; '.join(overruns)} (--fail-on over-cap)")
    if (
        max_added_minutes is not None
        and diff.added_minutes > max_added_minutes
        and not equal(diff.added_minutes, max_added_minutes)
    ):
        added = f"adds {diff.added_minutes:.2f} minutes, more than {max_added_minutes:g}"
        yield Problem(f"{label} {added} (--max-added-minutes)")
