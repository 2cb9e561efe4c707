"""A Diff for the terminal."""

from collections.abc import Iterator, Sequence

import click

from kneec.base.errors import printable
from kneec.base.text import aligned, counted
from kneec.diff.compare import Diff
from kneec.diff.views import wording
from kneec.diff.views.rows import lay_out, sections
from kneec.diff.views.weights import by_finding, condensed

_TIMINGS = "are measured by your calibration, published by others, or estimated from model sizes"
_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


def render_text(diffs: Sequence[Diff], unchanged: Sequence[str] | None = None) -> str:
    """Renders diffs for the terminal. `unchanged` names the specs that a branch does not affect."""
    pages = ["\n".join(_page(diff, in_branch=unchanged is not None)) for diff in diffs]
    if unchanged is not None:
        pages.append(f"{counted(len(diffs), 'spec')} affected, {len(unchanged)} unchanged")
    return "\n\n\n".join(pages)


def _page(diff: Diff, *, in_branch: bool) -> Iterator[str]:
    title = " → ".join(wording.names(diff, in_branch=in_branch))
    yield click.style(printable("    ".join([title, *wording.verdict(diff)])), bold=True)
    if diff.new.errors:
        return
    if alerts := wording.alerts(diff):
        yield ""
        yield from (click.style(f"  {line}", fg="red") for line in alerts)
    if not diff.changes:
        yield from _titled({"verified": wording.verified_lines(diff)})
        return
    direct, knock_on = lay_out(*sections(diff))
    for heading, rows in (((), direct), ((f"  {wording.KNOCK_ON}",), knock_on)):
        if rows:
            yield from ("", *heading)
            yield from (click.style(f"  {line}", fg=_COLOURS[row[0][0]]) for row in rows for line in row)
    if len(condensed(diff)) < len(diff.changes):
        yield from ("", *(f"  {printable(line)}" for line in by_finding(diff)))
    yield ""
    yield from _figures(diff)
    for edit in diff.plugins:
        yield from ("", f"  plug-in {printable(edit.file)}: {wording.plugin_title(edit)}")
        # A whole new file would bury the diff, and the terminal cannot fold it.
        for line in edit.lines if edit.old_sha256 else ():
            yield click.style(f"    {printable(line.expandtabs())}".rstrip(), fg=_COLOURS.get(line[0]))


def _figures(diff: Diff) -> Iterator[str]:
    figures = {
        "OOF": wording.oof_lines(diff),
        "members": [wording.member_counts(diff)],
        "minutes": _minutes(diff),
        "timings": [_TIMINGS],
        "headroom": [wording.headroom(diff)],
        "memory": [wording.memory(diff)],
        "verified": wording.verified_lines(diff),
    }
    return _titled(figures)


def _titled(figures: dict[str, list[str]]) -> Iterator[str]:
    for title, lines in figures.items():
        yield from (f"  {'' if index else title:9} {printable(line)}" for index, line in enumerate(lines))


def _minutes(diff: Diff) -> list[str]:
    rows = [(*row[:4], "→", *row[4:]) for row in wording.term_rows(diff) if row.change]
    lines = aligned(rows, "<><><><")
    return [f"for {wording.studies(diff)}{'' if lines else ', as before'}", *lines]
