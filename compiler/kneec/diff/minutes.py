"""Prices both sides, and splits the difference by cause."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import get_args

from kneec.base.errors import InputError, Problem
from kneec.cost.charges import Charges, family_charges
from kneec.cost.estimate import BLEND, START, Cost, CostTerm, price
from kneec.diff.changes import Scope, equal
from kneec.diff.roster import Roster
from kneec.diff.sides import Side
from kneec_runtime.plan import Family, Group, Plan

TERMS: tuple[CostTerm, ...] = get_args(CostTerm)
_Priced = dict[tuple[Family, Group], Charges]


@dataclass(frozen=True)
class Budget:
    """One side's cost against its limits."""

    plan: Plan
    cost: Cost
    unpriced: tuple[str, ...]
    """Families that the cost leaves out, which makes it a lower bound."""
    problems: tuple[Problem, ...]

    @property
    def headroom(self) -> float:
        return self.cost.headroom(self.plan.cap, self.plan.competition.limit_minutes)

    @property
    def time_overruns(self) -> list[str]:
        return self.cost.time_overruns(self.plan.cap, self.plan.competition.limit_minutes)

    def measured_share(self, terms: Collection[CostTerm] = TERMS) -> float:
        return _share((line.minutes, line.measured) for line in self.cost.lines if line.term in terms)

    @property
    def figures(self) -> tuple[float, ...]:
        cost, profile = self.cost, self.cost.profile
        limits = profile.host_gib.value, profile.gpu_gib.value
        return (*cost.minutes.values(), cost.host_gib, cost.gpu_gib, *limits)


@dataclass(frozen=True)
class Cause:
    """The minutes that one family or group adds, by term. All causes add up to the total change."""

    scope: Scope
    subject: str
    terms: Mapping[CostTerm, float]
    measured: tuple[CostTerm, ...]
    """The terms that rest on measured figures on both sides."""

    @property
    def minutes(self) -> float:
        return math.fsum(self.terms.values())


def measured_share(causes: Iterable[Cause], terms: Collection[CostTerm] = TERMS) -> float:
    """How much of what these causes move, up or down, rests on measured figures."""
    return _share((abs(m), t in c.measured) for c in causes for t, m in c.terms.items() if t in terms)


def _share(parts: Iterable[tuple[float, bool]]) -> float:
    sums = {True: 0.0, False: 0.0}
    for minutes, measured in parts:
        sums[measured] += minutes
    return sums[True] and sums[True] / (sums[True] + sums[False])


def budgets(old: Side, new: Side, kept: Mapping[str, str]) -> tuple[Budget | None, Budget | None]:
    """The kept families pay for shared work, so a newcomer costs what it adds, and a leaver what it saves."""
    priced: _Priced = {}
    one_profile = old.spec and new.spec and old.catalog.profile == new.catalog.profile
    return _budget(old, kept.keys(), priced), _budget(new, kept.values(), priced if one_profile else {})


def _budget(side: Side, payers: Collection[str], priced: _Priced) -> Budget | None:
    """Work that families share is put down to the first of `payers` that needs it."""
    if side.plan is None:
        return None
    profile = side.catalog.profile
    own: dict[str, Charges] = {}
    problems: list[Problem] = []
    for name, family in side.families.items():
        work = family, side.plan.group_of(family)
        try:
            own[name] = priced[work] = priced.get(work) or family_charges(*work, profile)
        except InputError as error:
            problems += error.problems
    charges: Charges = {}
    for needed in own.values():
        for key, charge in needed.items():
            charges.setdefault(key, charge)
    causes = {key: c.cause for name in list(payers)[::-1] for key, c in own.get(name, {}).items()}
    paid = [
        c if causes.get(key, c.cause) == c.cause else replace(c, cause=causes[key])
        for key, c in charges.items()
    ]
    cost = price(paid, profile, side.plan.competition.hidden_studies)
    return Budget(side.plan, cost, tuple(name for name in side.shares if name not in own), tuple(problems))


def split_by_cause(old: Budget | None, new: Budget | None, roster: Roster) -> tuple[Cause, ...]:
    """The largest first."""
    sums: dict[tuple[Scope, str], dict[CostTerm, list[float]]] = {}
    estimated = set()
    for index, side in enumerate((old, new)):
        for line in side.cost.lines if side else ():
            key: tuple[Scope, str]
            if line.term == "decode":
                key = "group", line.cause if index else roster.group_now(line.cause)
            elif line.cause in (START, BLEND):
                key = "plan", line.cause
            else:
                key = "family", line.cause if index else roster.kept_families.get(line.cause, line.cause)
            sums.setdefault(key, {}).setdefault(line.term, [0.0, 0.0])[index] += line.minutes
            if not line.measured:
                estimated.add((key, line.term))
    causes = []
    for key, terms in sums.items():
        if moved := {term: now - was for term, (was, now) in terms.items() if not equal(was, now)}:
            causes.append(Cause(*key, moved, tuple(term for term in moved if (key, term) not in estimated)))
    return tuple(sorted(causes, key=lambda cause: (-round(abs(cause.minutes), 6), cause.subject)))
