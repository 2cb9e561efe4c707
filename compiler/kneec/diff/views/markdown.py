"""Diffs as one pull-request comment.

Whatever a user typed stands in a code span or a fenced block, the only places where GitHub makes no
mention, link or markup of it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from kneec.base.errors import printable
from kneec.base.text import counted
from kneec.diff.compare import Diff
from kneec.diff.views import wording
from kneec.diff.views.rows import Row, abridged, lay_out, sections
from kneec.diff.views.weights import by_finding

MARKER = "<!-- kneec-diff"
MAX_BYTES = 65_000
"""GitHub refuses a comment of more than 65,536 characters."""
_LONGEST_LINE = 400
_LINES_IN_VIEW, _LINES_FOLDED = 30, 400
_MAX_UNFOLDED = 3
"""In a comment on more specs than this, a spec's changes are folded unless they are as few."""
_TERM_COLUMNS = ("change", "basis", "old", "new", "basis")


def render_markdown(diffs: Sequence[Diff], unchanged: Sequence[str] | None = None) -> str:
    """Renders diffs as one GitHub comment. `unchanged` names the specs that a branch does not affect.

    If the comment would be too long, the details are left out first, and then whole specs.
    """
    head = [f"{MARKER} format=1 changed={sum(diff.changed for diff in diffs)} -->"]
    if unchanged is not None:
        head.append(f"**kneec diff**: {counted(len(diffs), 'spec')} affected, {len(unchanged)} unchanged.")
    # Specs with a problem come first, so that they are the last to be left out.
    ordered = sorted(diffs, key=lambda diff: not (diff.new.errors or wording.alerts(diff)))
    names = (wording.names(diff, in_branch=unchanged is not None) for diff in ordered)
    titles = [f"### {' → '.join(map(_code, own))}" for own in names]
    for detailed in (True, False):
        pages = [
            "\n\n".join([title, *_page(diff, detailed=detailed, one_of_many=len(diffs) > _MAX_UNFOLDED)])
            for title, diff in zip(titles, ordered, strict=True)
        ]
        if _size(head + pages) <= MAX_BYTES:
            return "\n\n".join(head + pages)
    while _size(head + pages) > MAX_BYTES:
        pages.pop()
    return "\n\n".join([*head, *pages, f"... and {counted(len(diffs) - len(pages), 'more spec')}."])


def _size(blocks: list[str]) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _page(diff: Diff, *, detailed: bool, one_of_many: bool) -> Iterator[str]:
    first, *rest = wording.verdict(diff)
    yield " · ".join([f"**{first}**", *rest])
    yield from _fenced("diff", wording.alerts(diff))
    if diff.new.errors:
        yield from _fenced("text", "\n\n".join(map(str, diff.new.errors)).split("\n"))
    if diff.changes:
        rows = sections(diff)
        lines = _change_lines(rows)
        is_long = len(lines) > _LINES_IN_VIEW
        blocks = [
            *_fenced("diff", _change_lines(abridged(rows, _LINES_IN_VIEW)) if is_long else lines),
            *([f"Members: {wording.member_counts(diff)}."] if is_long else []),
            *_titled("OOF", wording.oof_lines(diff)),
            *_titled("verified", wording.verified_lines(diff)),
            *(_details(diff, lines if is_long else []) if detailed else ()),
        ]
        yield from _fold("Changes", blocks) if one_of_many and len(lines) > _MAX_UNFOLDED else blocks


def _change_lines(groups: Sequence[list[Row]]) -> list[str]:
    direct, knock_on = ([line for row in rows for line in row] for rows in lay_out(*groups))
    return [*direct, *(["", f"# {wording.KNOCK_ON}", *knock_on] if knock_on else [])]


def _titled(title: str, lines: Sequence[str]) -> Iterator[str]:
    margins = (f"{'' if index else title:{len(title) + 2}}" for index in range(len(lines)))
    return _fenced("text", [margin + line for margin, line in zip(margins, lines, strict=True)])


def _details(diff: Diff, all_changes: list[str]) -> Iterator[str]:
    yield from _fold("All changes", _fenced("diff", all_changes, _LINES_FOLDED))
    terms = _table((f"minutes for {wording.studies(diff)}", *_TERM_COLUMNS), wording.term_rows(diff))
    figures = [
        f"- Members: {wording.member_counts(diff)}",
        f"- Headroom: {wording.headroom(diff)}",
        f"- Memory: {wording.memory(diff)}",
    ]
    yield from _fold("Minutes, memory and members", [terms, "\n".join(figures)])
    yield from _fold("Weights by finding", _fenced("text", by_finding(diff), _LINES_FOLDED))
    for edit in diff.plugins:
        source = _fenced("diff", [f"# {edit.file}", *edit.lines], _LINES_FOLDED)
        yield from _fold(f"Plug-in source: {wording.plugin_title(edit)}", source)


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
    """Returns a fence of more backticks than the text has in a row, so that the text cannot close it."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = _one_line(text)
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def _fenced(language: str, lines: Sequence[str], limit: int = _LINES_IN_VIEW) -> Iterator[str]:
    if lines:
        more = [f"... and {counted(len(lines) - limit, 'more line')}"] if len(lines) > limit else []
        text = "\n".join([*map(_one_line, lines[:limit]), *more])
        yield f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"
