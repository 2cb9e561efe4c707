"""Evaluates what the search chose, with the kernel's own blending and the compiler's cost model."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from kneec.base.text import counted
from kneec.cost.basis import BasisShares
from kneec.oof.scoring.bootstrap import Interval, paired_contrast
from kneec.oof.scoring.measures import Score, basis_of, measure
from kneec.oof.selection.fitting import Fit, Fits, SelectionRequest
from kneec.oof.selection.pool import CandidatePool
from kneec.oof.selection.rules import SelectionRules
from kneec_runtime.blend import Scores
from kneec_runtime.tables.cells import NO_FOLD

CAVEAT = (
    "The models were not retrained inside the folds, so the cross-fitted score corrects only for the choice "
    "among them, not for how each was tuned."
)


@dataclass(frozen=True)
class SelectedEnsemble:
    """An ensemble that the search chose, with its weights and its planned time."""

    families: list[str]
    weights: dict[str, dict[str, int]]
    """For each finding, the relative weight of each family."""
    groups: int
    minutes: float
    """The planned minutes, without the reserve."""
    slow_minutes: float
    minutes_basis: BasisShares
    """The shares of the minutes that are measured, published and estimated."""
    trial: bool
    """Whether it may not finish on a slow day once the reserve is added."""
    fallback: str | None
    time_penalty: float = 0
    """The AUC that its planned minutes cost, at the rate that was asked for."""
    windows: dict[str, int] = field(default_factory=dict)
    """The window counts that differ from the catalog's."""

    @property
    def described(self) -> str:
        """The families' names, each with its window count if that was tuned."""
        return ", ".join(
            f"{name} ({counted(self.windows[name], 'window')})" if name in self.windows else name
            for name in self.families
        )

    @property
    def flat_roster(self) -> dict[str, int]:
        """Each family's weight, for a selection that uses one roster in all findings."""
        return dict(sorted(pair for weights in self.weights.values() for pair in weights.items()))


@dataclass(frozen=True)
class Baseline:
    """The ensemble that a selection is compared with, and the selection's gain over it."""

    name: str
    score: Score
    """The baseline's score on the same studies as the cross-fitted estimate."""
    gain: Interval
    fitted: bool
    """Whether the baseline was itself selected on these studies, which makes its score optimistic."""
    unmeasured: tuple[str, ...] = ()
    """Its settings that stored tables cannot show, and that its score therefore leaves out."""


@dataclass(frozen=True)
class SelectionResult:
    """The best ensembles of one selection, and a cross-fitted estimate of their score on new data."""

    cap: float
    per_finding: bool
    cross_fitted: Score
    """The score when each fold is predicted by the ensemble that was chosen without it."""
    folds: dict[int, SelectedEnsemble]
    shortlist: list[tuple[SelectedEnsemble, Score]]
    """The ensembles chosen on all studies, each with its fitted score. The best comes first."""
    baseline: Baseline | None
    held_out: Scores = field(compare=False, repr=False)
    """The pooled predictions behind `cross_fitted`, for the studies of the selector's bank."""
    auc_per_hour: float = 0

    @property
    def cross_fitted_net(self) -> float:
        """The cross-fitted score, less the mean time penalty of the folds' choices."""
        return self.cross_fitted.primary - fmean(each.time_penalty for each in self.folds.values())

    @property
    def fitted_net(self) -> float:
        """What the search maximised: the fitted score less the time penalty."""
        return self.fitted.primary - self.best.time_penalty

    @property
    def mode(self) -> str:
        return "per finding" if self.per_finding else "overall"

    @property
    def best(self) -> SelectedEnsemble:
        return self.shortlist[0][0]

    @property
    def fitted(self) -> Score:
        return self.shortlist[0][1]

    @property
    def times_chosen(self) -> dict[str, int]:
        """For each family that any search chose, the number of folds in which it was chosen."""
        counts = Counter(name for candidate in self.folds.values() for name in candidate.families)
        return {
            name: counts[name]
            for name in sorted({*counts, *self.best.families}, key=lambda n: (-counts[n], n))
        }


def evaluate_fits(
    pool: CandidatePool,
    rules: SelectionRules,
    request: SelectionRequest,
    fits: Fits,
    resamples: int,
    seed: int,
) -> SelectionResult:
    """Scores and prices the fits of one request, and compares them with the baseline if there is one."""
    bank = pool.bank
    held_out = bank.with_labels_only_in(bank.folds != NO_FOLD)
    basis_of(held_out)
    pooled = np.zeros((len(bank.studies), len(bank.findings)))
    for fold in bank.fold_numbers:
        rows = bank.folds == fold
        pooled[rows] = fits[fold][0].scores(pool, rules.reducer)[rows]
    baseline = None
    if pool.baseline:
        scores = pool.baseline.scores(bank)
        gain = paired_contrast([(1, pooled), (-1, scores)], held_out.primary_labels, resamples, seed).primary
        baseline = Baseline(
            pool.baseline.name,
            measure(scores, held_out),
            gain,
            pool.baseline.was_selected_here(),
            pool.baseline.unmeasured,
        )
    shortlist = [
        (_candidate(pool, request, fit), measure(fit.scores(pool, rules.reducer), bank)) for fit in fits[None]
    ]
    return SelectionResult(
        cap=request.budget.cap,
        per_finding=request.per_finding,
        cross_fitted=measure(pooled, held_out),
        folds={fold: _candidate(pool, request, fits[fold][0]) for fold in bank.fold_numbers},
        shortlist=sorted(shortlist, key=lambda each: each[0].time_penalty - each[1].primary),
        baseline=baseline,
        held_out=pooled,
        auc_per_hour=request.budget.auc_per_hour,
    )


def _candidate(pool: CandidatePool, request: SelectionRequest, fit: Fit) -> SelectedEnsemble:
    budget, variants = request.budget, sorted(pool.variants[variant] for variant in fit.chosen)
    cost = budget.prices.exact(fit.chosen)
    return SelectedEnsemble(
        families=[name for name, _ in variants],
        weights=fit.weights,
        groups=len({budget.prices.groups[family] for family in fit.chosen}),
        minutes=cost.total,
        slow_minutes=cost.slow,
        minutes_basis=cost.basis_shares(),
        trial=budget.is_trial(fit.chosen),
        fallback=fit.fallback,
        time_penalty=budget.time_penalty(fit.chosen),
        windows={name: count for name, count in variants if count != pool.catalog.families[name].windows},
    )
