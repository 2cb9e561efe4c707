"""Prices both sides, and splits the difference by cause."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from kneec.cost.basis import BasisShares, basis_shares, least_reliable
from kneec.cost.estimate import BLEND, START, TERMS, Cost, CostTerm, charges_by_family, price
from kneec.cost.sharing import Charges, merge_charges
from kneec.diff.changes import Scope, equal
from kneec.diff.families import FamilyComparer
from kneec.diff.sides import DiffSide
from kneec.spec.profile_schema import CostBasis
from kneec_runtime.plan import Family, Group, Plan
from kneec_runtime.plan.families import STEP_PREFIX

_Priced = dict[tuple[Family, Group], Charges]


@dataclass(frozen=True)
class SideCost:
    """The cost of one side of a diff, with the plan whose limits it must meet."""

    plan: Plan
    cost: Cost
    unpriced: tuple[str, ...]
    """The families that could not be priced. If there are any, the cost is a lower bound."""

    @property
    def headroom(self) -> float:
        return self.cost.headroom(self.plan.cap, self.plan.competition.limit_minutes)

    @property
    def time_overruns(self) -> list[str]:
        return self.cost.time_overruns(self.plan.cap, self.plan.competition.limit_minutes)

    @property
    def figures(self) -> tuple[float, ...]:
        cost, profile = self.cost, self.cost.profile
        limits = profile.host_gib.value, profile.gpu_gib.value
        return (*cost.minutes.values(), cost.host_gib, cost.gpu_gib, *limits)


@dataclass(frozen=True)
class CostChange:
    """The change in minutes that is due to one family or group, by term. These add up to the total change."""

    scope: Scope
    subject: str
    terms: Mapping[CostTerm, float]
    bases: Mapping[CostTerm, CostBasis]
    """For each term, the less reliable of the two sides' bases."""

    @property
    def minutes(self) -> float:
        return math.fsum(self.terms.values())


def change_basis(causes: Iterable[CostChange], terms: Collection[CostTerm] = TERMS) -> BasisShares:
    """Returns the shares of these changes in minutes that are measured, published and estimated."""
    return basis_shares(
        (abs(minutes), cause.bases[term])
        for cause in causes
        for term, minutes in cause.terms.items()
        if term in terms
    )


def price_sides(
    old: DiffSide, new: DiffSide, kept: Mapping[str, str]
) -> tuple[SideCost | None, SideCost | None]:
    """Prices both sides.

    Shared work is charged to the `kept` families, so that an added or removed family shows only the minutes
    that it adds or saves.
    """
    priced: _Priced = {}
    one_profile = old.spec and new.spec and old.catalog.kaggle_profile == new.catalog.kaggle_profile
    return _price_side(old, kept.keys(), priced), _price_side(
        new, kept.values(), priced if one_profile else {}
    )


def _price_side(side: DiffSide, payers: Collection[str], priced: _Priced) -> SideCost | None:
    if side.plan is None:
        return None
    profile = side.catalog.kaggle_profile
    own, _ = charges_by_family(side.plan, profile, priced)
    charges = merge_charges(list(own.values()), [own[name] for name in payers if name in own])
    cost = price(charges.values(), profile, side.plan.competition.hidden_studies)
    return SideCost(side.plan, cost, tuple(name for name in side.shares if name not in own))


def split_by_cause(
    old: SideCost | None, new: SideCost | None, comparer: FamilyComparer
) -> tuple[CostChange, ...]:
    """Splits the change in minutes among families and decode groups, with the largest change first."""
    sums: dict[tuple[Scope, str], dict[CostTerm, list[float]]] = {}
    bases: dict[tuple[tuple[Scope, str], CostTerm], list[CostBasis]] = {}
    for index, side in enumerate((old, new)):
        for line in side.cost.lines if side else ():
            key: tuple[Scope, str]
            if line.term == "decode":
                key = "group", line.cause if index else comparer.group_now(line.cause)
            elif line.cause.startswith(STEP_PREFIX):
                group = line.cause.removeprefix(STEP_PREFIX)
                key = "group", group if index else comparer.group_now(group)
            elif line.cause in (START, BLEND):
                key = "plan", line.cause
            else:
                key = "family", line.cause if index else comparer.kept_families.get(line.cause, line.cause)
            sums.setdefault(key, {}).setdefault(line.term, [0.0, 0.0])[index] += line.minutes
            bases.setdefault((key, line.term), []).append(line.basis)
    causes = []
    for key, terms in sums.items():
        if moved := {term: now - was for term, (was, now) in terms.items() if not equal(was, now)}:
            causes.append(CostChange(*key, moved, {term: least_reliable(bases[key, term]) for term in moved}))
    return tuple(sorted(causes, key=lambda cause: (-round(abs(cause.minutes), 6), cause.subject)))
