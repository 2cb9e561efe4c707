"""What the user asks of a selection, the cap and the mode aside."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kneec.base.errors import InputError, suggest
from kneec_runtime.plan import Competition, reducer_names

MAX_FAMILIES = 500
MAX_CAPS = 24
MAX_TOP = 50
TRIED = "tried"
"""Among `inputs`, stands for every decode group of a kernel that the ledger shows to have been scored."""


@dataclass(frozen=True)
class SelectionRules:
    reducer: str = "prob"
    weighted: bool = False
    require: Sequence[str] = ()
    """Each of these has weight in every finding that it predicts."""
    exclude: Sequence[str] = ()
    max_families: int | None = None
    max_groups: int | None = None
    inputs: Sequence[str] = ()
    reserve: float = 0
    """Minutes that are kept free for a component with no OOF."""
    references: Sequence[str] = ()
    auc_per_hour: float | None = None
    """The search maximises the score less this for each planned hour."""
    efficiency: bool = False
    """Takes `auc_per_hour` from the competition's efficiency prize."""
    tune_windows: bool = False
    """Chooses each family's window count too, where an OOF run has stored its predictions at every count."""

    def __post_init__(self) -> None:
        if self.reducer not in reducer_names():
            raise InputError(f"unknown reducer {self.reducer!r}", help=suggest(self.reducer, reducer_names()))
        if not 0 <= self.reserve < math.inf:
            raise InputError(f"the reserve must be zero or more minutes, not {self.reserve:g}")
        if self.auc_per_hour is not None and not 0 <= self.auc_per_hour < math.inf:
            raise InputError(f"--auc-per-hour must be zero or more, not {self.auc_per_hour:g}")
        if self.auc_per_hour is not None and self.efficiency:
            raise InputError("--efficiency sets the rate itself", help="give either it or --auc-per-hour")
        if any(most is not None and most < 1 for most in (self.max_families, self.max_groups)):
            raise InputError("--max-families and --max-groups must be at least 1")
        if both := sorted(set(self.require) & set(self.exclude)):
            raise InputError(f"{', '.join(both)} cannot be both required and excluded")

    def hourly_rate(self, competition: Competition) -> float:
        """The AUC that each planned hour must earn."""
        if not self.efficiency:
            return self.auc_per_hour or 0.0
        if competition.efficiency_auc_per_hour is None:
            raise InputError(
                f"the competition file of {competition.slug} gives no rate for an efficiency prize",
                help="add `efficiency_auc_per_hour: RATE` to it, or use --auc-per-hour",
            )
        return competition.efficiency_auc_per_hour
