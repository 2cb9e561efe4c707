"""Diffs as one pull-request comment.

Whatever a user typed stands in a code span or a fenced block, the only places where GitHub makes no
mention, link or markup of it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kneec.base.errors import printable
from kneec.base.text import counted
from kneec.diff.compare import Diff
from kneec.diff.minutes import TERMS, measured_share
from kneec.diff.views import wording
from kneec.diff.views.rows import Row, abridged, apportion, basis, lay_out, rounded_causes, sections, signed
from kneec.diff.views.weights import by_finding

MARKER = "<!-- kneec-diff"
MOST_BYTES = 65_000
"""GitHub refuses a comment of more than 65,536 characters."""
_LONGEST_LINE = 400
_MOST_UNFOLDED = 3
"""Of more specs than this, only those with as few lines stay in view."""
_TERM_COLUMNS = ("change", "basis", "old", "new", "basis")


@dataclass(frozen=True)
class _Room:
    """Lines in view, and lines in each folded block."""

    shown: int
    folded: int


_ROOMS = (_Room(30, 400), _Room(30, 150), _Room(20, 60), _Room(10, 10), _Room(4, 0), _Room(0, 0))


def render_markdown(diffs: Sequence[Diff], unchanged: Sequence[str] | None = None) -> str:
    """`unchanged` names a branch's other specs. Detail gives way until the comment fits."""
    head = [f"{MARKER} format=1 changed={sum(diff.changed for diff in diffs)} -->"]
    if unchanged is not None:
        head.append(f"**kneec diff**: {counted(len(diffs), 'spec')} affected, {len(unchanged)} unchanged.")
    # What needs mending comes first, and so is the last to be cut.
    ordered = sorted(diffs, key=lambda diff: not (diff.new.errors or wording.alerts(diff)))
    names = (wording.names(diff, in_branch=unchanged is not None) for diff in ordered)
    titles = [f"### {' → '.join(map(_code, own))}" for own in names]
    for room in _ROOMS:
        pages = [
            "\n\n".join([title, *_page(diff, room, one_of_many=len(diffs) > _MOST_UNFOLDED)])
            for title, diff in zip(titles, ordered, strict=True)
        ]
        if _size(head + pages) <= MOST_BYTES:
            return "\n\n".join(head + pages)
    while _size(head + pages) > MOST_BYTES:
        pages.pop()
    return "\n\n".join([*head, *pages, f"... and {counted(len(diffs) - len(pages), 'more spec')}."])


def _size(blocks: list[str]) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _page(diff: Diff, room: _Room, *, one_of_many: bool) -> Iterator[str]:
    first, *rest = wording.verdict(diff)
    yield " · ".join([f"**{first}**", *rest])
    yield from _fenced("diff", wording.alerts(diff), room.shown)
    if diff.new.errors:
        yield from _fenced("text", "\n\n".join(map(str, diff.new.errors)).split("\n"), room.shown)
    if diff.changes and room.shown:
        rows = sections(diff)
        lines = _change_lines(rows)
        is_long = len(lines) > room.shown
        blocks = [
            *_fenced("diff", _change_lines(abridged(rows, room.shown)) if is_long else lines, room.shown),
            *([f"Members: {wording.roster(diff)}."] if is_long else []),
            *_oof(diff, room),
            *_fold("All changes", _fenced("diff", lines if is_long else [], room.folded)),
            *(_details(diff, room) if room.folded else ()),
        ]
        yield from _fold("Changes", blocks) if one_of_many and len(lines) > _MOST_UNFOLDED else blocks


def _change_lines(groups: Sequence[list[Row]]) -> list[str]:
    direct, knock_on = ([line for row in rows for line in row] for rows in lay_out(*groups))
    return [*direct, *(["", f"# {wording.KNOCK_ON}", *knock_on] if knock_on else [])]


def _oof(diff: Diff, room: _Room) -> Iterator[str]:
    lines = [f"{'' if index else 'OOF':4} {line}" for index, line in enumerate(wording.oof_lines(diff))]
    return _fenced("text", lines, room.shown)


def _details(diff: Diff, room: _Room) -> Iterator[str]:
    terms = _table((f"minutes for {wording.studies(diff)}", *_TERM_COLUMNS), wording.term_rows(diff))
    figures = [
        f"- Members: {wording.roster(diff)}",
        f"- Headroom: {wording.headroom(diff)}",
        f"- Memory: {wording.memory(diff)}",
    ]
    yield from _fold("Minutes, memory and members", [terms, *_causes(diff, room), "\n".join(figures)])
    yield from _fold("Weights by finding", _fenced("text", by_finding(diff), room.folded))
    for edit in diff.plugins:
        source = _fenced("diff", [f"# {edit.file}", *edit.lines], room.folded)
        yield from _fold(f"Plug-in source: {wording.plugin_title(edit)}", source)


def _causes(diff: Diff, room: _Room) -> Iterator[str]:
    rows = []
    for cause, total in rounded_causes(diff):
        terms = dict(zip(cause.terms, apportion(list(cause.terms.values()), total), strict=True))
        cells = [signed(terms[term]) if terms.get(term) else "" for term in TERMS]
        # Names of families and inputs hold no `|`.
        rows.append((_code(cause.subject), signed(total), basis(measured_share([cause])), *cells))
    if rows:
        yield _table(("cause", "change", "basis", *TERMS), rows[: room.folded])
    if len(rows) > room.folded:
        yield f"... and {counted(len(rows) - room.folded, 'more cause')}."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = [":--", *(":--" if title == "basis" else "--:" for title in header[1:])]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _fold(summary: str, blocks: Iterable[str]) -> Iterator[str]:
    if inside := list(blocks):
        yield from (f"<details><summary>{summary}</summary>", *inside, "</details>")


def _one_line(text: str) -> str:
    line = printable(text.expandtabs())
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."


def _ticks(text: str, least: int) -> str:
    """More backticks than the text has in a row, so that it cannot close them."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = _one_line(text)
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def _fenced(language: str, lines: Iterable[str], most: int) -> Iterator[str]:
    every = list(lines)
    if every and most:
        more = [f"... and {counted(len(every) - most, 'more line')}"] if len(every) > most else []
        text = "\n".join([*map(_one_line, every[:most]), *more])
        yield f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"
