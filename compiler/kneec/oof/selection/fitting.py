"""Runs the search once without each fold, and once on all studies."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import CheckError
from kneec.oof.scoring.ensembles import Ensemble
from kneec.oof.selection.budget import Budget, Families
from kneec.oof.selection.candidates import FindingScorer, Roster
from kneec.oof.selection.coverage import covering_families, predictors
from kneec.oof.selection.objective import Objective, finding_scorers
from kneec.oof.selection.pool import Pool
from kneec.oof.selection.rules import Rules
from kneec.oof.selection.search import Search
from kneec.oof.selection.search_values import search_values
from kneec.spec.rosters import blend_of, normalised

Progress = Callable[[int, int], None]
"""Is told how many searches are done, and of how many."""


@dataclass(frozen=True, eq=False)
class Request:
    budget: Budget
    per_finding: bool
    top: int = 1


@dataclass(frozen=True)
class Fit:
    weights: dict[str, dict[str, int]]
    """For each finding, its families and their relative weights."""
    chosen: Families
    fallback: str | None

    def ensemble(self, pool: Pool, reducer: str) -> Ensemble:
        blend = blend_of(list(map(normalised, self.weights.values())), reducer)
        return Ensemble("", (blend,), {term.source: pool.tables[term.source] for term in blend.terms})


Fits = dict[int | None, list[Fit]]
"""By the fold that was held out, or None for all studies. The best comes first."""


def affordable(pool: Pool, rules: Rules, budget: Budget) -> Families:
    """The families that fit beside the required ones. Raises CheckError if none does."""
    names, required = list(pool.tables), _required(pool, rules)
    if fitting := frozenset(f for f in range(len(names)) if budget.fits(required | {f})):
        return fitting
    least = required or _cheapest(budget, frozenset(range(len(names))))
    subject = "what is required" if required else "even the cheapest family"
    reserve = f" beside a reserve of {rules.reserve:g} minutes" if rules.reserve else ""
    raise CheckError(
        f"{subject}, {', '.join(names[f] for f in sorted(least))}, does not fit{reserve}: "
        + "; ".join(budget.overruns(least)),
        help="raise the cap or the limits" + (", or require less" if required else ""),
    )


def fit_all(pool: Pool, rules: Rules, requests: Sequence[Request], progress: Progress) -> dict[Request, Fits]:
    """The requests of one fold and mode share every score that any of them has needed."""
    bank, required = pool.bank, _required(pool, rules)
    pools = {request: affordable(pool, rules, request.budget) for request in requests}
    covers = {r: covering_families(pool, r.budget, required, pools[r]) for r in requests}
    values, labels = search_values(pool, rules.reducer)
    splits: dict[int | None, NDArray[np.bool_]] = {fold: bank.folds != fold for fold in bank.fold_numbers}
    splits[None] = np.ones(len(bank.studies), bool)
    fits: dict[Request, Fits] = {request: {} for request in requests}
    for fold, rows in splits.items():
        scorers = finding_scorers(values, labels, rows)
        objectives = _objectives(pool, scorers)
        for request in requests:
            progress(sum(map(len, fits.values())), len(splits) * len(requests))
            if scorers:
                search = Search(
                    objectives[request.per_finding], request.budget, pools[request], required, rules.weighted
                )
                found = [
                    choice.rosters
                    for choice in search.run(request.top if fold is None else 1, covers[request])
                ]
            else:
                found = [(tuple(sorted(covers[request])),)]
            fits[request][fold] = [_fit(pool, rosters, scorers, request.per_finding) for rosters in found]
        del scorers, objectives  # Or two folds' copies of the bank would be alive at once.
    return fits


def check_feasible(pool: Pool, rules: Rules, budget: Budget) -> None:
    """Raises CheckError unless some families fit and predict every finding."""
    covering_families(pool, budget, _required(pool, rules), affordable(pool, rules, budget))


def _objectives(pool: Pool, scorers: Mapping[int, FindingScorer]) -> dict[bool, list[Objective]]:
    """For one roster in all findings (False), and for a roster in each (True)."""
    if all(table.covers.all() for table in pool.tables.values()):
        return {False: [Objective(list(scorers.values()))], True: [Objective([s]) for s in scorers.values()]}
    needs = predictors(pool)
    by_finding = [Objective([scorer], [needs[column]]) for column, scorer in scorers.items()]
    # A finding with one class has no score, but it still needs a family.
    if unscored := [need for column, need in enumerate(needs) if column not in scorers]:
        by_finding.append(Objective([], unscored))
    return {False: [Objective(list(scorers.values()), needs)], True: by_finding}


def _required(pool: Pool, rules: Rules) -> Families:
    return frozenset(place for place, name in enumerate(pool.tables) if name in rules.require)


def _cheapest(budget: Budget, families: Families) -> Families:
    return min((frozenset([f]) for f in sorted(families)), key=lambda one: budget.prices.quick(one).total)


def _fit(
    pool: Pool, rosters: Sequence[Roster], scorers: Mapping[int, FindingScorer], per_finding: bool
) -> Fit:
    names, findings, chosen = list(pool.tables), pool.bank.findings, frozenset().union(*rosters)
    own = dict(zip(scorers, rosters, strict=False)) if per_finding and scorers else {}
    default = tuple(sorted(chosen)) if own else rosters[0]
    weights = {}
    for column, (finding, able) in enumerate(zip(findings, predictors(pool), strict=True)):
        parts = Counter(own.get(column, default))
        divisor = math.gcd(*parts.values())
        weights[finding] = {names[f]: parts[f] // divisor for f in sorted(able.intersection(parts))}
    fallback = None
    if not scorers:
        fallback = "no finding had both classes, so the least that fits was taken"
    elif own and (unseen := [finding for column, finding in enumerate(findings) if column not in own]):
        fallback = f"{', '.join(unseen)} had one class, and took the equal mean of the chosen families"
    return Fit(weights, chosen, fallback)
