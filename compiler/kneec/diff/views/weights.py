"""Weights that differ from finding to finding, too many to say one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kneec.diff.changes import Change, equal, weight_text
from kneec.diff.compare import Diff
from kneec.diff.weights import in_findings

_MOST_LISTED = 3


def findings(diff: Diff) -> tuple[str, ...]:
    return tuple(dict.fromkeys(diff.new.findings + diff.old.findings))


def condensed(diff: Diff) -> list[Change]:
    """The changes, with a long run of one weight's moves cut to where it joins, leaves and moves."""
    runs: dict[object, list[Change]] = {}
    for index, change in enumerate(diff.changes):
        runs.setdefault((change.scope, change.subject, change.weight) if change.weight else index, []).append(
            change
        )
    every = findings(diff)
    return [
        one for run in runs.values() for one in (run if len(run) <= _MOST_LISTED else _ranges(run, every))
    ]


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
    """Each family's weight in the submission, wherever one moved."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for finding, families in diff.weights.items():
        width = max(map(len, families))
        lines = tuple(f"  {name:{width}}  {weight_text(*weights)}" for name, weights in families.items())
        alike.setdefault(lines, []).append(finding)
    if len(alike) > _MOST_LISTED:
        return _grid(diff)
    return [line for lines, some in alike.items() for line in (in_findings(some, findings(diff)), *lines)]


def _grid(diff: Diff) -> list[str]:
    names = sorted({name for families in diff.weights.values() for name in families})
    columns = [["", "weight, %", *names]]
    for finding, families in diff.weights.items():
        first, _, last = finding.rpartition(" ")
        kept = {name: (diff.new.shares.get(name, {}).get(finding, 0.0),) * 2 for name in names}
        columns.append([first[:5], last[:5], *(_cell(*families.get(name, kept[name])) for name in names)])
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in zip(*columns, strict=True)
    ]


def _cell(old: float, new: float) -> str:
    if equal(old, new):
        return _percent(new, 0) if new else "·"
    decimals = int(_percent(old, 0) == _percent(new, 0))
    return f"{_percent(old, decimals)}→{_percent(new, decimals)}"


def _percent(weight: float, decimals: int) -> str:
    """Never 0 for a family that counts."""
    return f"{100 * weight:.{decimals}f}" if weight >= 0.01 else f"{100 * weight:.{1 + decimals}g}"
