"""Matches the findings that users type to the competition's."""

from collections.abc import Mapping, Sequence

from kneec.base.errors import suggest
from kneec.base.yaml_document import Document, KeyPath
from kneec_runtime.plan import finding_key


def declared_findings(typed: Sequence[str] | None, findings: Sequence[str]) -> tuple[str, ...]:
    """Returns the typed findings in the competition's spelling, without unknown or repeated ones."""
    spelled = {finding_key(finding): finding for finding in findings}
    return tuple(dict.fromkeys(filter(None, (spelled.get(finding_key(name)) for name in typed or ()))))


def check_findings(document: Document, keys: KeyPath, typed: Sequence[str], findings: Sequence[str]) -> None:
    """Reports each entry of a list that is no finding, or that repeats an earlier one."""
    for index, name in enumerate(typed):
        if not declared_findings([name], findings):
            document.report((*keys, index), f"unknown finding {name!r}", suggest(name, findings))
        elif finding_key(name) in map(finding_key, typed[:index]):
            document.report((*keys, index), f"{name} is listed twice", "list one finding for each output")


def by_finding[Value](
    document: Document, keys: KeyPath, typed: Mapping[str, Value], findings: Sequence[str]
) -> dict[str, tuple[KeyPath, Value]]:
    """Re-keys a mapping by the competition's spelling of each finding.

    Each value is paired with its key path.
    """
    spelled = {finding_key(finding): finding for finding in findings} if typed else {}
    matched: dict[str, tuple[KeyPath, Value]] = {}
    for name, value in typed.items():
        finding = spelled.get(finding_key(name))
        if finding is None:
            document.report((*keys, name), f"unknown finding {name!r}", suggest(name, findings), at_key=True)
        elif finding in matched:
            document.report((*keys, name), f"{finding} is named twice", "keep one of the two", at_key=True)
        else:
            matched[finding] = ((*keys, name), value)
    return matched
