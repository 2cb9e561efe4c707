"""Defines Change, one difference between two plans, and formats its old and new values."""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal

Scope = Literal["family", "group", "blend", "plan"]
Effect = Literal["blend", "members", "none", "unknown"]
"""How a change affects the predictions.

blend: it changes how families are combined, which their OOF tables can measure.
members: it changes what a family predicts, which its old OOF table cannot measure.
none: it changes no prediction.
unknown: a file could not be compared, so it may or may not have changed.
"""

SPEC, PROFILE = "(spec)", "(profile)"
"""The subjects of changes that concern no single family, group or blend."""

TOLERANCE = 1e-9
"""Weights and minutes that differ by less than this share are equal: the rest is rounding."""


@dataclass(frozen=True)
class Change:
    """One difference between two plans, such as an added family or an edited weight."""

    scope: Scope
    subject: str
    field: str
    """The name of what changed, or `added` or `removed` for the whole subject."""
    text: str
    effect: Effect
    old: Any = None
    new: Any = None
    because: str | None = None
    """What this change follows from, if it is a knock-on effect. None for a direct edit."""
    findings: tuple[str, ...] = ()
    detail: str | None = None
    """A second line of description, such as an added family's model."""
    weight: str | None = None
    """Which weight moved, as in `weight within dinos`."""


def equal(old: float, new: float) -> bool:
    """Whether two weights or times are equal apart from rounding."""
    return math.isclose(old, new, rel_tol=TOLERANCE)


def arrow(old: Any, new: Any) -> str:
    """Formats a change of value as "old → new"."""
    return f"{format_value(old)} → {format_value(new)}"


def format_value(value: Any) -> str:
    """Formats a setting's value for the text of a change."""
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def weight_text(old: float, new: float, between: str = " → ") -> str:
    """Formats an old and a new weight with enough digits to tell them from each other and from zero."""
    for digits in range(2, 12):
        texts = [f"{w:.{digits}f}" if w >= 0.1 else f"{w:.{digits}g}" for w in (old, new)]
        if texts[0] != texts[1] or equal(old, new):
            break
    return between.join(dict.fromkeys(texts))


def removed_name(name: str, taken: bool) -> str:
    """Returns the display name of something that was removed, adding "(old)" if its name is now `taken`."""
    return f"{name} (old)" if taken else name
