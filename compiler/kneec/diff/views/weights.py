"""Summarises changes to weights that differ by finding, which are too many to list one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kneec.base.text import aligned
from kneec.diff.changes import Change, weight_text
from kneec.diff.compare import Diff
from kneec.diff.weights import in_findings

_MAX_LISTED = 3
_FAMILIES_PER_GRID = 5


def findings(diff: Diff) -> tuple[str, ...]:
    """Returns the findings of both specs, the new spec's first."""
    return tuple(dict.fromkeys(diff.new.findings + diff.old.findings))


def condensed(diff: Diff) -> list[Change]:
    """Returns the diff's changes, with a weight's many changes by finding summarised as ranges."""
    runs: dict[object, list[Change]] = {}
    for index, change in enumerate(diff.changes):
        runs.setdefault((change.scope, change.subject, change.weight) if change.weight else index, []).append(
            change
        )
    every = findings(diff)
    return [one for run in runs.values() for one in (run if len(run) <= _MAX_LISTED else _ranges(run, every))]


def _ranges(run: list[Change], every: tuple[str, ...]) -> Iterator[Change]:
    kinds: dict[tuple[bool, bool], list[Change]] = {}
    for change in run:
        kinds.setdefault((change.old > 0, change.new > 0), []).append(change)
    for _, alike in sorted(kinds.items()):
        moved = {finding for change in alike for finding in change.findings}
        where = in_findings([finding for finding in every if finding in moved], every)
        old, new = _range([c.old for c in alike]), _range([c.new for c in alike])
        causes = {change.because for change in alike}
        because = None if None in causes else causes.pop() if len(causes) == 1 else "the other weights"
        yield replace(alike[0], text=f"{alike[0].weight} {old} → {new} in {where}", because=because)


def _range(weights: Sequence[float]) -> str:
    return weight_text(min(weights), max(weights), "..")


def by_finding(diff: Diff) -> list[str]:
    """Returns tables of the weights that changed, with a few families in each so that they stay narrow."""
    names = sorted({name for families in diff.weights.values() for name in families})
    starts = range(0, len(names), _FAMILIES_PER_GRID)
    return [line for start in starts for line in _grid(diff, names[start : start + _FAMILIES_PER_GRID])]


def _grid(diff: Diff, names: list[str]) -> list[str]:
    """Returns a table with a column for each family. Findings with equal weights share a row."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for finding, moved in diff.weights.items():
        now = {name: diff.new.shares.get(name, {}).get(finding, 0.0) for name in names}
        cells = tuple(weight_text(*moved.get(name, (now[name], now[name]))) for name in names)
        alike.setdefault(cells, []).append(finding)
    rows = [(in_findings(some, findings(diff)), *cells) for cells, some in alike.items()]
    return aligned([("weight in", *names), *rows], "<" + ">" * len(names))
