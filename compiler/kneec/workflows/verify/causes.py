"""The explanations that `kneec verify` gives for a mismatch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

CauseKind = Literal[
    "findings", "folds", "logits", "weights", "windows", "blend", "side", "study", "member", "scale", "failed"
]


@dataclass(frozen=True)
class MismatchCause:
    """One reason why the kernel does not match a table, with advice on how to correct it."""

    kind: CauseKind
    text: str
    help: str | None = None
    catalog_line: str | None = None
    """What to write in the family's entry in the catalog."""


def renumbering_text(numbers: Mapping[int, int]) -> str:
    """Says how fold numbers were changed, given each old number with its new one."""
    shifts = {new - old for old, new in numbers.items()}
    rotations = {shift % len(numbers) for shift in shifts}
    is_shift = len(shifts) == 1 or (len(rotations) == 1 and set(numbers) == set(numbers.values()))
    listed = ", ".join(f"{old} is {new}" for old, new in numbers.items())
    return f"its fold numbers are {'shifted' if is_shift else 'exchanged'}: {listed}"
