"""Selection at one cap, and the sweep over several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kneec.base.errors import CheckError, InputError
from kneec.oof.scoring.bootstrap import RESAMPLES
from kneec.oof.scoring.measures import basis_of
from kneec.oof.scoring.plausibility import implausible_tables
from kneec.oof.scoring.targets import EnsembleResolver
from kneec.oof.selection.budget import Budget, Prices
from kneec.oof.selection.fitting import ProgressCallback, SelectionRequest, check_feasible, fit_all
from kneec.oof.selection.outcome import SelectionResult, evaluate_fits
from kneec.oof.selection.pool import build_pool
from kneec.oof.selection.rules import MAX_CAPS, MAX_TOP, SelectionRules
from kneec.oof.selection.spec_text import write_specs
from kneec.spec.catalog import load_catalog


@dataclass(frozen=True)
class Sweep:
    points: list[SelectionResult]
    """By cap, flat before by finding."""
    refused: dict[float, str]
    """Caps under which nothing fits, and why."""

    def is_on_frontier(self, point: SelectionResult) -> bool:
        """No other point is as cheap and as good when cross-fitted. Of equals, the first stands for all."""
        cheaper = (other for other in self.points if other.best.minutes <= point.best.minutes)
        return point is max(cheaper, key=lambda other: (other.cross_fitted.primary, -other.best.minutes))

    def marks(self, point: SelectionResult) -> list[str]:
        fallbacks = sum(each.fallback is not None for each in point.folds.values())
        marks = {
            "frontier": self.is_on_frontier(point),
            "trial": point.best.trial,
            f"fallback in {fallbacks} of {len(point.folds)} folds": fallbacks,
        }
        return [mark for mark, applies in marks.items() if applies]


def check_caps(caps: Sequence[float]) -> None:
    if not 1 <= len(set(caps)) <= MAX_CAPS:
        raise InputError(f"a sweep takes from 1 to {MAX_CAPS} caps, not {len(set(caps))}")


class Selector:
    """Reads the bank once for any number of selections. Its options are the fields of `SelectionRules`."""

    def __init__(
        self,
        catalog: Path | str | EnsembleResolver,
        *,
        baseline: Path | str | None = None,
        resamples: int = RESAMPLES,
        seed: int = 0,
        progress: ProgressCallback = lambda done, total: None,
        **rules: Any,
    ) -> None:
        self.rules = SelectionRules(**rules)
        self.targets = (
            catalog if isinstance(catalog, EnsembleResolver) else EnsembleResolver(load_catalog(catalog))
        )
        self._auc_per_hour = self.rules.hourly_rate(self.targets.store.catalog.competition)
        self.pool = build_pool(self.targets, self.rules, str(baseline) if baseline else None)
        self.basis = basis_of(self.pool.bank)
        self.targets.store.notes += implausible_tables(self.pool.tables, self.pool.bank)
        names, windows = zip(*self.pool.variants, strict=True)
        self._prices = Prices(self.pool.catalog, names, windows)
        self._resamples, self._seed, self._progress = resamples, seed, progress

    def select(
        self, cap: float | None = None, *, per_finding: bool = False, trial: bool = False, top: int = 1
    ) -> SelectionResult:
        """The cap is by default the competition's limit. Raises CheckError if nothing fits."""
        limit = self._prices.limit
        if cap is not None and cap > limit and not trial:
            help = "lower it; for a plan that may not finish, add --trial"
            raise InputError(f"the cap must be at most {limit:g} minutes, not {cap:g}", help=help)
        if not 1 <= top <= MAX_TOP:
            raise InputError(f"--top must be from 1 to {MAX_TOP}, not {top}")
        return self._outcomes(
            [SelectionRequest(self._budget(limit if cap is None else cap, trial), per_finding, top)]
        )[0]

    def sweep(self, caps: Sequence[float]) -> Sweep:
        """Both modes at each cap. The slow-day rule is lifted, and a point that breaks it is a trial."""
        check_caps(caps)
        requests, refused = [], {}
        for cap in sorted(set(caps)):
            budget = self._budget(cap, trial=True)
            try:
                check_feasible(self.pool, self.rules, budget)
                requests += [SelectionRequest(budget, per_finding) for per_finding in (False, True)]
            except CheckError as error:
                if cap == max(caps):
                    raise
                refused[cap] = error.problems[0].message
        return Sweep(self._outcomes(requests), refused)

    def write(self, outcome: SelectionResult, path: Path | str, *, force: bool = False) -> list[Path]:
        """Writes the best as `path`, and the rest of the shortlist as `STEM_2.yaml` and so on."""
        return write_specs(self.pool, self.rules, outcome, Path(path), force=force)

    def _budget(self, cap: float, trial: bool) -> Budget:
        if not 0 < cap < math.inf:
            raise InputError(f"the cap must be above zero minutes, not {cap:g}")
        rules = self.rules
        return Budget(
            self._prices, cap, trial, rules.reserve, rules.max_families, rules.max_groups, self._auc_per_hour
        )

    def _outcomes(self, requests: Sequence[SelectionRequest]) -> list[SelectionResult]:
        fits = fit_all(self.pool, self.rules, requests, self._progress)
        return [
            evaluate_fits(self.pool, self.rules, r, fits[r], self._resamples, self._seed) for r in requests
        ]
