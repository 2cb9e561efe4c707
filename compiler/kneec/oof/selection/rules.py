"""The options of a selection, other than its cap and its mode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kneec.base.errors import InputError, suggest
from kneec_runtime.plan import Competition, reducer_names

MAX_FAMILIES = 500
MAX_CAPS = 24
MAX_TOP = 50
TRIED = "tried"
"""The value of `inputs` that means every decode group of a kernel that the ledger shows as scored."""


@dataclass(frozen=True)
class SelectionRules:
    """The options that restrict or steer a selection. They match the options of `kneec select`."""

    reducer: str = "prob"
    weighted: bool = False
    require: Sequence[str] = ()
    """Families that must have weight in every finding that they predict."""
    exclude: Sequence[str] = ()
    max_families: int | None = None
    max_groups: int | None = None
    inputs: Sequence[str] = ()
    reserve: float = 0
    """Minutes that are kept free for a component with no OOF."""
    references: Sequence[str] = ()
    auc_per_hour: float | None = None
    """The AUC that is subtracted from the score for each planned hour."""
    efficiency: bool = False
    """Whether to take `auc_per_hour` from the competition's efficiency prize."""
    tune_windows: bool = False
    """Whether to choose window counts too, for families whose predictions are stored at every count."""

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
        """Returns the AUC that each planned hour must gain, or 0 if time is not penalised."""
        if not self.efficiency:
            return self.auc_per_hour or 0.0
        if competition.efficiency_auc_per_hour is None:
            raise InputError(
                f"the competition file of {competition.slug} gives no rate for an efficiency prize",
                help="add `efficiency_auc_per_hour: RATE` to it, or use --auc-per-hour",
            )
        return competition.efficiency_auc_per_hour
