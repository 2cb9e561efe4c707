"""Cross-fits the selection: runs the search once without each fold, and once on all studies."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import CheckError
from kneec.oof.selection.budget import Budget, FamilySet
from kneec.oof.selection.candidates import FindingScorer, Roster
from kneec.oof.selection.choice import ScoredEnsemble
from kneec.oof.selection.coverage import covering_families, predictors
from kneec.oof.selection.objective import Objective, finding_scorers
from kneec.oof.selection.pool import CandidatePool
from kneec.oof.selection.rules import SelectionRules
from kneec.oof.selection.search import Search
from kneec.oof.selection.search_values import search_values
from kneec.oof.selection.tuning import WindowTuner
from kneec.spec.blends import blend_of, normalised
from kneec_runtime.blend import Scores, blend_held_out

ProgressCallback = Callable[[int, int], None]
"""Called with the number of searches that are done, and their total number."""


@dataclass(frozen=True, eq=False)
class SelectionRequest:
    """The settings of one selection.

    They are its budget, whether each finding gets its own roster, and the length of the shortlist.
    """

    budget: Budget
    per_finding: bool
    top: int = 1


@dataclass(frozen=True)
class Fit:
    """The families and weights that one search chose."""

    weights: dict[str, dict[str, int]]
    """For each finding, its families and their relative weights."""
    chosen: FamilySet
    fallback: str | None

    def scores(self, pool: CandidatePool, reducer: str) -> Scores:
        """Returns the blend's predictions for the bank's studies, computed by the kernel's own code."""
        blend = blend_of(list(map(normalised, self.weights.values())), reducer)
        variants = map(pool.variants.__getitem__, self.chosen)
        return blend_held_out((blend,), {name: pool.values(name, [count])[0] for name, count in variants})


Fits = dict[int | None, list[Fit]]
"""The results for each held-out fold, and under None for all studies. The best comes first."""


def affordable(pool: CandidatePool, rules: SelectionRules, budget: Budget, among: FamilySet) -> FamilySet:
    """Returns the families of `among` that each fit with the required ones.

    Raises CheckError if none does.
    """
    required = pool.named(rules.require, among)
    if fitting := frozenset(f for f in among if budget.fits(required | {f})):
        return fitting
    least = required or _cheapest(budget, among)
    names = ", ".join(sorted(pool.variants[f].name for f in least))
    subject = "what is required" if required else "even the cheapest family"
    windows = " at the fewest windows" if pool.window_counts else ""
    reserve = f" beside a reserve of {rules.reserve:g} minutes" if rules.reserve else ""
    raise CheckError(
        f"{subject}, {names}, does not fit{windows}{reserve}: " + "; ".join(budget.overruns(least)),
        help="raise the cap or the limits" + (", or require less" if required else ""),
    )


def fit_all(
    pool: CandidatePool,
    rules: SelectionRules,
    requests: Sequence[SelectionRequest],
    progress: ProgressCallback,
) -> dict[SelectionRequest, Fits]:
    """Runs the search for every request and fold.

    Requests with the same fold and mode share cached scores.
    """
    bank = pool.bank
    least = {request: check_feasible(pool, rules, request.budget) for request in requests}
    values, labels = search_values(pool, rules.reducer)
    splits: dict[int | None, NDArray[np.bool_]] = {fold: bank.folds != fold for fold in bank.fold_numbers}
    splits[None] = np.ones(len(bank.studies), bool)
    fits: dict[SelectionRequest, Fits] = {request: {} for request in requests}
    for fold, rows in splits.items():
        scorers = finding_scorers(values, labels, rows)
        objectives = _objectives(pool, scorers)
        for request in requests:
            progress(sum(map(len, fits.values())), len(splits) * len(requests))
            if scorers:
                count = request.top if fold is None else 1
                choices = _choose(pool, rules, objectives[request.per_finding], request.budget, count)
                found = [choice.rosters for choice in choices]
            else:
                found = [(tuple(sorted(least[request])),)]
            fits[request][fold] = [_fit(pool, rosters, scorers, request.per_finding) for rosters in found]
        del scorers, objectives  # Frees this fold's copy of the bank before the next is made.
    return fits


def check_feasible(pool: CandidatePool, rules: SelectionRules, budget: Budget) -> FamilySet:
    """Returns some families that fit and predict every finding. Raises CheckError if there are none."""
    fewest = frozenset(places[min(places)] for places in pool.places.values())
    return covering_families(
        pool, budget, pool.named(rules.require, fewest), affordable(pool, rules, budget, fewest)
    )


def _choose(
    pool: CandidatePool, rules: SelectionRules, objectives: Sequence[Objective], budget: Budget, count: int
) -> list[ScoredEnsemble]:
    def search(among: FamilySet, effort: float = 1) -> list[ScoredEnsemble]:
        required = pool.named(rules.require, among)
        try:
            allowed = affordable(pool, rules, budget, among)
            cover = covering_families(pool, budget, required, allowed)
        except CheckError:  # `check_feasible` has seen that something fits at the fewest windows.
            return []
        return Search(objectives, budget, allowed, required, rules.weighted).run(count, cover, effort)

    if pool.window_counts:
        return WindowTuner(pool, rules, objectives, budget).run(search, count)
    return search(pool.own_variants)


def _objectives(pool: CandidatePool, scorers: Mapping[int, FindingScorer]) -> dict[bool, list[Objective]]:
    """Returns the search objectives, keyed by `per_finding`.

    False has one objective for all findings, and True has one for each finding.
    """
    if pool.covers.all():
        return {False: [Objective(list(scorers.values()))], True: [Objective([s]) for s in scorers.values()]}
    needs = predictors(pool)
    by_finding = [Objective([scorer], [needs[column]]) for column, scorer in scorers.items()]
    # A finding with one class has no score, but it still needs a family.
    if unscored := [need for column, need in enumerate(needs) if column not in scorers]:
        by_finding.append(Objective([], unscored))
    return {False: [Objective(list(scorers.values()), needs)], True: by_finding}


def _cheapest(budget: Budget, families: FamilySet) -> FamilySet:
    return min((frozenset([f]) for f in sorted(families)), key=lambda one: budget.prices.quick(one).total)


def _fit(
    pool: CandidatePool, rosters: Sequence[Roster], scorers: Mapping[int, FindingScorer], per_finding: bool
) -> Fit:
    findings, chosen = pool.bank.findings, frozenset().union(*rosters)
    own = dict(zip(scorers, rosters, strict=False)) if per_finding and scorers else {}
    default = tuple(sorted(chosen)) if own else rosters[0]
    weights = {}
    for column, (finding, able) in enumerate(zip(findings, predictors(pool), strict=True)):
        parts = Counter(own.get(column, default))
        divisor = math.gcd(*parts.values())
        weights[finding] = dict(
            sorted((pool.variants[f].name, parts[f] // divisor) for f in able.intersection(parts))
        )
    fallback = None
    if not scorers:
        fallback = "no finding had labels of both classes, so the smallest ensemble was taken"
    elif own and (unseen := [finding for column, finding in enumerate(findings) if column not in own]):
        fallback = f"{', '.join(unseen)} had labels of one class, and got equal weights"
    return Fit(weights, chosen, fallback)
