"""The public interface of selection: choosing an ensemble at one cap, or sweeping over several caps."""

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
    """The results of selecting at several caps, both with one roster and with a roster for each finding."""

    points: list[SelectionResult]
    """The results in order of cap, each flat one before its per-finding one."""
    refused: dict[float, str]
    """Caps under which nothing fits, and why."""

    def is_on_frontier(self, point: SelectionResult) -> bool:
        """Whether no other point is both as fast and as good when cross-fitted.

        Of equal points, the first counts.
        """
        cheaper = (other for other in self.points if other.best.minutes <= point.best.minutes)
        return point is max(cheaper, key=lambda other: (other.cross_fitted.primary, -other.best.minutes))

    def remarks(self, point: SelectionResult) -> list[str]:
        """Returns the labels that tables show beside a point, such as "frontier" and "trial"."""
        fallbacks = sum(each.fallback is not None for each in point.folds.values())
        remarks = {
            "frontier": self.is_on_frontier(point),
            "trial": point.best.trial,
            f"too few labels in {fallbacks} of {len(point.folds)} folds": fallbacks,
        }
        return [remark for remark, applies in remarks.items() if applies]


def check_caps(caps: Sequence[float]) -> None:
    """Raises InputError if a sweep has no caps, or too many."""
    if not 1 <= len(set(caps)) <= MAX_CAPS:
        raise InputError(f"a sweep takes from 1 to {MAX_CAPS} caps, not {len(set(caps))}")


class Selector:
    """Selects ensembles from a catalog, reading its OOF tables once.

    `rules` are the fields of `SelectionRules`.
    """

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
        """Selects the best ensemble within `cap` minutes, by default the time limit.

        Raises CheckError if none fits.
        """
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
        """Selects at each cap, both flat and per finding.

        A result that may overrun on a slow day is a trial.
        """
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
        """Writes the best ensemble as the spec `path`, and the runners-up as `STEM_2.yaml` and so on."""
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
