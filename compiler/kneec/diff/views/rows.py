"""Lays a Diff's changes out as rows, each with the minutes that it causes."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from kneec.base.errors import printable
from kneec.cost.basis import describe_basis
from kneec.diff.changes import PROFILE, Scope
from kneec.diff.compare import Diff
from kneec.diff.minutes import CostChange, change_basis
from kneec.diff.views.weights import condensed

_SIGNS = {"added": "+", "removed": "-"}
_SCOPES = ("family", "group", "blend", "plan")
_WIDEST_NAMES, _WIDEST_TEXT, _WIDEST_BESIDE_MINUTES = 20, 76, 50
"""Together they fit a comment on GitHub without scrolling."""
_LONGEST_VALUE = 600


@dataclass
class Row:
    """One row of a diff: its sign, the things that changed, how they changed, and the minutes it costs."""

    sign: str
    subjects: list[str]
    texts: list[str] = field(default_factory=list)
    causes: list[CostChange] = field(default_factory=list)

    @property
    def minutes(self) -> str:
        if not self.causes:
            return ""
        total = sum(cause.minutes for cause in self.causes)
        return f"{signed(total):>7} min  {describe_basis(change_basis(self.causes))}"


def signed(minutes: float) -> str:
    """Formats minutes with their sign."""
    return f"{minutes:+z.1f}"


def sections(diff: Diff) -> tuple[list[Row], list[Row]]:
    """Returns the rows of direct edits, and the rows of their knock-on effects.

    A change in minutes is shown once, in the first row about its subject.
    """
    direct: dict[tuple[Scope, str], Row] = {}
    knock_on: dict[tuple[Scope, str], Row] = {}
    whole = {(change.scope, change.subject) for change in diff.changes if change.field in _SIGNS}
    for change in condensed(diff):
        key = change.scope, change.subject
        # All about a subject that comes or goes stands in its one row.
        because = None if key in whole else change.because
        row = Row(_SIGNS.get(change.field, "~"), [change.subject])
        texts = (knock_on if because else direct).setdefault(key, row).texts
        texts.append(f"{change.text} (follows from {because})" if because else change.text)
        texts += [change.detail] if change.detail else []
    for cause in (cause for cause in diff.causes if round(cause.minutes, 1)):
        key = cause.scope, cause.subject
        if key not in direct and (key not in knock_on or _is_only_reweighted(diff, key)):
            knock_on.setdefault(key, Row("~", [cause.subject])).texts.append(_why_minutes_moved(diff, cause))
        (direct.get(key) or knock_on[key]).causes.append(cause)
    return _merged(direct), _merged(knock_on)


def _is_only_reweighted(diff: Diff, key: tuple[Scope, str]) -> bool:
    return all(c.field in ("weight", "share") for c in diff.changes if (c.scope, c.subject) == key)


def _why_minutes_moved(diff: Diff, cause: CostChange) -> str:
    terms = f"{' and '.join(cause.terms)} time"
    if any(change.subject == PROFILE or change.field.endswith("hidden_studies") for change in diff.changes):
        return f"{terms}, with the new timings or study count"
    if cause.scope == "group":
        return f"{'less' if cause.minutes > 0 else 'more'} of its reading overlaps the GPUs' work"
    return f"{terms} that it shares with other families" if cause.scope == "family" else terms


def _merged(rows: dict[tuple[Scope, str], Row]) -> list[Row]:
    """Sorts the rows, and merges those of subjects that changed in the same way."""
    alike: dict[object, Row] = {}

    def place(key: tuple[Scope, str]) -> tuple[bool, int, int, str]:
        # What concerns the whole ensemble, such as `(submission)`, comes first.
        return not key[1].startswith("("), "+-~".index(rows[key].sign), _SCOPES.index(key[0]), key[1]

    for key in sorted(rows, key=place):
        row = rows[key]
        first = alike.setdefault((key[0], *row.texts) if row.sign == "~" else key, row)
        if first is not row:
            first.subjects += row.subjects
            first.causes += row.causes
    return list(alike.values())


def abridged(groups: Sequence[list[Row]], max_lines: int) -> list[list[Row]]:
    """Shortens the rows to about `max_lines` lines in all, keeping at least one line of each."""
    lengths = [len(row.texts) for rows in groups for row in rows]
    fitting = (n for n in range(1, max_lines) if sum(min(length, n) for length in lengths) <= max_lines)
    per_row = max(fitting, default=1)
    return [[_cut(row, per_row) for row in rows] for rows in groups]


def _cut(row: Row, max_lines: int) -> Row:
    *kept, last = row.texts[:max_lines]
    return replace(row, texts=[*kept, f"{last} ..."]) if len(row.texts) > max_lines else row


def lay_out(*groups: list[Row]) -> list[list[list[str]]]:
    """Formats groups of rows in shared columns. Returns the lines of each row of each group."""
    cells = [[(row, _names(row), _texts(row)) for row in rows] for rows in groups]
    flat = [cell for group in cells for cell in group]
    left = max((len(names[0]) for _, names, _ in flat if _beside(names)), default=0)
    middle = max((len(texts[0]) for row, _, texts in flat if row.causes), default=0)
    return [[list(_lines(*cell, left, middle)) for cell in group] for group in cells]


def wrapped(text: str, width: int) -> list[str]:
    """Wraps text between phrases where possible, so that a list of numbers stays on one line."""
    text = printable(text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}...")
    if len(text) <= width:
        return [text]
    phrases = re.split(r"(?<=[,:]) (?![\d., ]*\])| (?=\()|(?<=\]) (?=→)", text)
    glued = " ".join(phrase.replace(" ", "\0") if len(phrase) < width - 2 else phrase for phrase in phrases)
    lines = textwrap.wrap(glued, width, subsequent_indent="  ", break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _names(row: Row) -> list[str]:
    return textwrap.wrap(", ".join(row.subjects), _WIDEST_NAMES + _WIDEST_TEXT, break_on_hyphens=False)


def _texts(row: Row) -> list[str]:
    first = wrapped(row.texts[0], _WIDEST_BESIDE_MINUTES if row.causes else _WIDEST_TEXT)
    return [*first, *(line for text in row.texts[1:] for line in wrapped(text, _WIDEST_TEXT))]


def _beside(names: list[str]) -> bool:
    return len(names) == 1 and len(names[0]) <= _WIDEST_NAMES


def _lines(row: Row, names: list[str], texts: list[str], left: int, middle: int) -> Iterator[str]:
    above, beside = ([], names[0]) if _beside(names) else (names, "")
    lines = [
        *above,
        f"{beside:{left}}  {texts[0]:{middle}} {row.minutes}".rstrip(),
        *(f"{'':{left}}  {text}" for text in texts[1:]),
    ]
    return (f"{' ' if index else row.sign} {line}" for index, line in enumerate(lines))
