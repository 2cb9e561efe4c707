"""Parses the ledger's JSON lines and combines them into entries."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from kneec.base.errors import InputError, Place, Problem, suggest
from kneec.ledger.entry import LedgerEntry, Timestamp

FORMAT = 1
EXAMPLE = '{"name": "older-run", "planned_minutes": 207.7, "public_score": 0.912}'
_CONFLICT = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_TIMESTAMP: TypeAdapter[datetime] = TypeAdapter(Timestamp)


@dataclass(frozen=True)
class LedgerLine:
    """One parsed line of the ledger, with its position for error messages."""

    file: str
    number: int
    text: str
    at: datetime
    fields: dict[str, Any]


def parse_lines(text: str, file: str) -> Iterator[LedgerLine]:
    """Parses each line that is not blank or a comment. A line without a time takes that of the line above."""
    at = datetime.min.replace(tzinfo=UTC)
    for number, row in enumerate(text.replace("\r\n", "\n").split("\n"), start=1):
        if not row.strip() or row.lstrip().startswith("#"):
            continue
        whole = Place(file, number, 1, len(row), row)
        fields = _fields(whole)
        if (version := fields.pop("format", FORMAT)) != FORMAT:
            raise InputError(
                Problem(
                    f"this line has format {version!r}, which this version of kneec cannot read",
                    whole,
                    "upgrade kneec",
                )
            )
        try:
            at = _TIMESTAMP.validate_python(fields.pop("at", at))
        except ValidationError:
            raise InputError(
                Problem("`at` is not a time", whole, "write a time such as 2026-10-21T18:30:00Z")
            ) from None
        yield LedgerLine(file, number, row, at, fields)


def _fields(line: Place) -> dict[str, Any]:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise InputError(Problem("this line gives a key twice", line))
        return fields

    if line.text.startswith(_CONFLICT):
        help = "keep the lines of both sides, in any order, and delete the markers"
        raise InputError(Problem("the ledger has a merge conflict", line, help))
    place, cause = line, "expected {...}"
    try:
        if isinstance(fields := json.loads(line.text, object_pairs_hook=once_each), dict):
            return fields
    except json.JSONDecodeError as error:
        place, cause = Place(line.file, line.line, error.colno, 1, line.text), error.msg
    except (RecursionError, ValueError):
        cause = "it is nested too deeply, or a number is too long"
    raise InputError(
        Problem(f"this line is not a JSON object: {cause}", place, f"a valid line looks like {EXAMPLE}")
    )


def group_lines(lines: Iterator[LedgerLine]) -> list[list[LedgerLine]]:
    """Groups the lines by entry, in order of time, so that a git merge may put them in any order."""
    groups: dict[str | int, list[LedgerLine]] = {}
    for line in sorted(lines, key=lambda line: line.at):
        groups.setdefault(str(line.fields.get("id") or "") or line.number, []).append(line)
    return list(groups.values())


def join_lines(lines: list[LedgerLine]) -> LedgerEntry:
    """Combines the lines of one entry, with later values replacing earlier ones.

    Raises InputError if invalid.
    """
    try:
        return LedgerEntry.model_validate(
            {key: value for line in lines for key, value in line.fields.items()}
        )
    except ValidationError as failure:
        errors = failure.errors()
        # A misspelt key also leaves the right one missing, and is the better thing to point at.
        error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
        key = str(error["loc"][0])
        line = next((line for line in reversed(lines) if key in line.fields), lines[0])
        start = line.text.find(f'"{key}"')
        column, width = (start + 1, len(key) + 2) if start >= 0 else (1, len(line.text))
        place = Place(line.file, line.number, column, width, line.text)
        if error["type"] == "extra_forbidden":
            problem = Problem(f"unknown key {key!r}", place, suggest(key, LedgerEntry.model_fields))
        elif error["type"] == "missing":
            problem = Problem(f"this entry has no `{key}`", place, f"a valid line looks like {EXAMPLE}")
        else:
            problem = Problem(f"`{key}`: {error['msg']}", place)
        raise InputError(problem) from None
