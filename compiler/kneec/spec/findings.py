"""Matches the findings that users type to the competition's."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from kneec.base.errors import suggest
from kneec.base.yaml_document import Document, Keys
from kneec_runtime.plan import finding_key

Value = TypeVar("Value")


def by_finding(
    document: Document, keys: Keys, typed: Mapping[str, Value], findings: Sequence[str]
) -> dict[str, tuple[Keys, Value]]:
    """Each value and its place, under the finding's own name."""
    spelled = {finding_key(finding): finding for finding in findings} if typed else {}
    matched: dict[str, tuple[Keys, Value]] = {}
    for name, value in typed.items():
        finding = spelled.get(finding_key(name))
        if finding is None:
            document.report((*keys, name), f"unknown finding {name!r}", suggest(name, findings), at_key=True)
        elif finding in matched:
            document.report((*keys, name), f"{finding} is named twice", "keep one of the two", at_key=True)
        else:
            matched[finding] = ((*keys, name), value)
    return matched
