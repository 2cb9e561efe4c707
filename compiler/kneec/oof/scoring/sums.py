"""Parses a contrast such as `both - rate - depth + base`, in which names may themselves contain + or -."""

import re
from collections.abc import Callable

from kneec.base.errors import InputError

MAX_CONTRAST_LENGTH = 2000

_START = re.compile(r"\s*([+-]?)\s*(?:(\d+\.?\d*|\.\d+)\s*\*\s*)?")
_QUOTED = re.compile(r"""(["'])(.+?)\1""")
_END = re.compile(r"[\s+-]|$")


def parse_sum(text: str, knows: Callable[[str], bool]) -> list[tuple[float, str]]:
    """Returns each term's coefficient and name.

    Where a name is ambiguous, the longest that `knows` accepts wins.
    """
    if len(text) > MAX_CONTRAST_LENGTH:
        raise InputError(f"the contrast is longer than the limit of {MAX_CONTRAST_LENGTH:,} characters")
    terms: list[tuple[float, str]] = []
    rest = text.replace("−", "-").replace("–", "-").rstrip()
    while rest or not terms:
        start = _START.match(rest)
        assert start
        name, rest = _name(rest[start.end() :], knows)
        if not name or (terms and not start[1]):
            help = "write names with signs between them, as in 'both - rate - depth + base' or '2*a - b - c'"
            raise InputError(f"cannot read the contrast {text!r}", help=help)
        terms.append((float(f"{start[1]}{start[2] or 1}"), name))
    return terms


def _name(text: str, knows: Callable[[str], bool]) -> tuple[str, str]:
    """Splits a name off the start of `text`.

    An unknown name is one word, so that a known one can be suggested.
    """
    if quoted := _QUOTED.match(text):
        return quoted[2], text[quoted.end() :]
    ends = [end.start() for end in _END.finditer(text) if end.start()]
    word = re.match(r"([^\s+-]\S*)?", text)
    assert word
    end = next((end for end in reversed(ends) if knows(text[:end])), word.end())
    return text[:end], text[end:]
