"""Compares two parts of a plan field by field.

A field counts as a change to the predictions unless it is named as something else, so that one
added to the Plan later is never passed over.
"""

from collections.abc import Collection, Iterator
from typing import Any

from kneec.diff.changes import Change, Scope, arrow
from kneec_runtime.plan import Frozen, Plugin

_HARMLESS = {
    "cap",
    "trial",
    "max_failed",
    "competition.hidden_studies",
    "competition.limit_minutes",
    "competition.efficiency_auc_per_hour",
    "seconds_per_study",
    "fold",
    "code.file",
}
SHORT_HASH = 12


def field_changes(
    scope: Scope, subject: str, old: Frozen, new: Frozen, skip: Collection[str] = ()
) -> Iterator[Change]:
    """Yields a Change for each field that differs between two plan objects, except those named in `skip`."""
    before, after = dict(_flat(old, skip)), dict(_flat(new, skip))
    for field in before | after:
        was, now = before.get(field), after.get(field)
        if repr(was) != repr(now) or (field in before) != (field in after):
            # A model's fields are typed beside the family's own.
            name = field.removeprefix("model.")
            values = [v[:SHORT_HASH] if v and name.endswith("sha256") else v for v in (was, now)]
            values = [_slots(v) if v and name == "slots" else v for v in values]
            text = f"{name.replace('code.', 'plug-in ')} {arrow(*values)}"
            yield Change(scope, subject, name, text, "none" if name in _HARMLESS else "members", was, now)


def _slots(slots: list[dict[str, Any]]) -> str:
    """Formats a list of slots, as in `[sagittal +fluid -fat_suppressed, axial]`."""
    words = ([v if k == "plane" else "-+"[v] + k for k, v in slot.items()] for slot in slots)
    return f"[{', '.join(map(' '.join, words))}]"


def _flat(value: Frozen, skip: Collection[str] = (), prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Plugin):
        skip = ("source", "options_json", "files", "folder")
        yield f"{prefix}sha256", value.sha256
        yield from ((f"{prefix}options.{key}", option) for key, option in value.options.items())
    for name in type(value).model_fields:
        if name in skip:
            continue
        if isinstance(field := getattr(value, name), Frozen):
            yield from _flat(field, prefix=f"{prefix}{name}.")
        else:
            yield prefix + name, _plain(field)


def _plain(value: Any) -> Any:
    if isinstance(value, Frozen):
        return value.model_dump(mode="json", exclude_none=True)
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
