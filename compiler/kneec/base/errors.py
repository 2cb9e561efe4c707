"""The error types of the compiler, and the formatting of each problem with its place and its help."""

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

MAX_SHOWN = 50
MAX_CHOICES = 30
EXCERPT_WIDTH = 100


def printable(text: str) -> str:
    """Escapes line breaks and terminal control codes, so that a user's text prints as one plain line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@dataclass(frozen=True)
class Place:
    """A span on one line of a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    width: int
    text: str

    def __str__(self) -> str:
        start = max(self.column - 1 - EXCERPT_WIDTH // 2, 0) if len(self.text) > EXCERPT_WIDTH else 0
        excerpt = self.text[start : start + EXCERPT_WIDTH].replace("\t", " ")
        offset = self.column - 1 - start
        carets = " " * len(printable(excerpt[:offset])) + "^" * max(min(self.width, len(excerpt) - offset), 1)
        gutter = " " * len(str(self.line))
        return (
            f"{gutter}--> {printable(self.file)}:{self.line}:{self.column}\n"
            f"{gutter} |\n{self.line} | {printable(excerpt)}\n{gutter} | {carets}"
        )


@dataclass(frozen=True)
class Problem:
    """One error for the user: what is wrong, where it is, and how to fix it."""

    message: str
    place: Place | None = None
    help: str | None = None

    def __str__(self) -> str:
        lines = [f"error: {_printable_lines(self.message)}"]
        if self.place:
            lines.append(str(self.place))
        if self.help:
            lines.append(f"help: {_printable_lines(self.help)}")
        return "\n".join(lines)


def _printable_lines(text: str) -> str:
    return "\n  ".join(map(printable, text.split("\n")))


class KneecError(Exception):
    """The base of kneec's errors.

    It holds one or more problems, and `KneecError("cause", help="fix")` makes one.
    """

    exit_code = 1

    def __init__(self, *problems: Problem | str, help: str | None = None) -> None:
        super().__init__()
        listed = (p if isinstance(p, Problem) else Problem(p, help=help) for p in problems)
        self.problems = tuple(dict.fromkeys(listed))

    def __str__(self) -> str:
        shown = [str(problem) for problem in self.problems[:MAX_SHOWN]]
        if len(self.problems) > MAX_SHOWN:
            shown.append(f"... and at least {len(self.problems) - MAX_SHOWN} more")
        return "\n\n".join(shown)


class InputError(KneecError):
    """Raised for an invalid file or invalid command line. The command exits with status 2."""

    exit_code = 2


class CheckError(KneecError):
    """Raised when the input is valid but a check or a run fails. The command exits with status 1."""


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that `word` is probably a misspelling or a prefix of, or None."""
    typed = unicodedata.normalize("NFKC", word[:200]).casefold()
    folded = {choice.casefold(): choice for choice in sorted(choices)}
    begun = [choice for choice in folded if choice.startswith(typed)]
    near = difflib.get_close_matches(typed, folded, n=1) or (begun if len(begun) == 1 else [])
    return folded[near[0]] if near else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns help for an unknown word: "did you mean ...?" if a choice is close, or else the choices."""
    names = sorted(set(choices))
    if near := closest_match(word, names):
        return f"did you mean {near!r}?"
    if not names:
        return "none is defined"
    return "choose from " + ", ".join(names[:MAX_CHOICES]) + (", ..." if len(names) > MAX_CHOICES else "")
