"""One difference between two plans, and the words for its values."""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal

Scope = Literal["family", "group", "blend", "plan"]
Effect = Literal["blend", "members", "none", "unknown"]
"""How a change reaches the predictions.

blend:   through how the families are combined, which stored OOF can show.
members: through what a family predicts, which it cannot.
none:    not at all.
unknown: a file could not be compared, so it may or may not have changed.
"""

SPEC, PROFILE = "(spec)", "(profile)"
"""The subjects of changes that concern no single family, group or blend."""

TOLERANCE = 1e-9
"""Weights and minutes that differ by less than this share are equal: the rest is rounding."""


@dataclass(frozen=True)
class Change:
    scope: Scope
    subject: str
    field: str
    """What changed about the subject; `added` or `removed` for all of it."""
    text: str
    effect: Effect
    old: Any = None
    new: Any = None
    because: str | None = None
    """For a knock-on effect, what it follows from. None for a direct edit."""
    findings: tuple[str, ...] = ()
    detail: str | None = None
    """A second line, such as a newcomer's model."""
    weight: str | None = None
    """Which weight moved, as in `weight within dinos`."""


def equal(old: float, new: float) -> bool:
    return math.isclose(old, new, rel_tol=TOLERANCE)


def arrow(old: Any, new: Any) -> str:
    return f"{format_value(old)} → {format_value(new)}"


def format_value(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def weight_text(old: float, new: float, between: str = " → ") -> str:
    """With as many digits as it takes to tell the two apart, and either from zero."""
    for digits in range(2, 12):
        texts = [f"{w:.{digits}f}" if w >= 0.1 else f"{w:.{digits}g}" for w in (old, new)]
        if texts[0] != texts[1] or equal(old, new):
            break
    return between.join(dict.fromkeys(texts))


def removed_name(name: str, taken: bool) -> str:
    """The name of something removed, which something else may now bear."""
    return f"{name} (old)" if taken else name
