"""Finds families that together predict every finding, for pools that contain specialists."""

from collections.abc import Sequence
from functools import cache

from kneec.base.errors import CheckError
from kneec.oof.selection.budget import Budget, FamilySet
from kneec.oof.selection.pool import CandidatePool


def predictors(pool: CandidatePool) -> list[FamilySet]:
    """Returns, for each finding, the families that predict it."""
    return [frozenset(covers.nonzero()[0].tolist()) for covers in pool.covers]


def covering_families(
    pool: CandidatePool, budget: Budget, required: FamilySet, allowed: FamilySet
) -> FamilySet:
    """Returns a cheap set of families that has the required ones, predicts every finding and fits the budget.

    Raises CheckError if there is no such set.
    """
    needs = [families & allowed for families in predictors(pool)]
    if lacking := [finding for finding, own in zip(pool.bank.findings, needs, strict=True) if not own]:
        raise CheckError(
            f"no family that can be chosen and that fits predicts {', '.join(lacking)}",
            help="raise the cap or the limits, or allow a family that predicts these findings",
        )
    if (found := _search_cover(needs, budget, required)) is None:
        raise CheckError(
            "no families that fit together predict every finding", help="raise the cap or the limits"
        )
    return found


def _search_cover(needs: Sequence[FamilySet], budget: Budget, required: FamilySet) -> FamilySet | None:
    """Tries each predictor of the uncovered finding that has the fewest, depth first."""

    @cache
    def complete(chosen: FamilySet) -> FamilySet | None:
        if not (unmet := [need for need in needs if need.isdisjoint(chosen)]):
            return chosen
        scarcest = min(unmet, key=len)
        grown = (chosen | {family} for family in budget.beside(chosen, sorted(scarcest)))
        cheapest_first = sorted(grown, key=lambda families: budget.prices.quick(families).total)
        return next(filter(None, map(complete, cheapest_first)), None)

    return complete(required)
