"""What the user asks of a selection, the cap and the mode aside."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kneec.base.errors import InputError, suggest
from kneec_runtime.plan import reducer_names

MAX_FAMILIES = 500
MAX_CAPS = 24
MAX_TOP = 50
TRIED = "tried"
"""Among `inputs`, stands for every decode group of a kernel that the ledger shows to have been scored."""


@dataclass(frozen=True)
class Rules:
    reducer: str = "prob"
    weighted: bool = False
    require: Sequence[str] = ()
    """Each of these has weight in every finding."""
    exclude: Sequence[str] = ()
    max_families: int | None = None
    max_groups: int | None = None
    inputs: Sequence[str] = ()
    reserve: float = 0
    """Minutes that are kept free for a component with no OOF."""
    references: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.reducer not in reducer_names():
            raise InputError(f"unknown reducer {self.reducer!r}", help=suggest(self.reducer, reducer_names()))
        if not 0 <= self.reserve < math.inf:
            raise InputError(f"the reserve must be zero or more minutes, not {self.reserve:g}")
        if any(most is not None and most < 1 for most in (self.max_families, self.max_groups)):
            raise InputError("--max-families and --max-groups must be at least 1")
        if both := sorted(set(self.require) & set(self.exclude)):
            raise InputError(f"{', '.join(both)} cannot be both required and excluded")
