"""Adds charges up to minutes and memory."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from kneec.base.errors import InputError, Problem
from kneec.cost.basis import BasisShares, basis_shares, weakest
from kneec.cost.charges import family_charges
from kneec.cost.memory import memory_gib
from kneec.cost.sharing import Charge, Charges, merge_charges
from kneec.spec.profile_schema import CostBasis, Profile
from kneec_runtime.plan import Family, Group, Member, Plan
from kneec_runtime.plan.routes import compiling_repays

CostTerm = Literal["setup", "decode", "gpu", "aggregation"]
TERMS: tuple[CostTerm, ...] = get_args(CostTerm)
START, BLEND = "(start-up)", "(blend)"


@dataclass(frozen=True)
class Line:
    term: CostTerm
    cause: str
    """A family; for `decode` a group; or `START` or `BLEND`."""
    minutes: float
    basis: CostBasis

    @property
    def measured(self) -> bool:
        return self.basis == "measured"


@dataclass(frozen=True)
class Cost:
    lines: tuple[Line, ...]
    """They do not overlap, and add up to the total."""
    host_gib: float
    gpu_gib: float
    studies: int
    profile: Profile

    @property
    def total(self) -> float:
        return sum(line.minutes for line in self.lines)

    @property
    def slow(self) -> float:
        return self.total * self.profile.slow_day.value

    @property
    def minutes(self) -> dict[str, float]:
        terms: dict[str, float] = dict.fromkeys(TERMS, 0.0)

        for line in self.lines:
            terms[line.term] += line.minutes
        return {**terms, "total": self.total, "slow": self.slow}

    def basis_shares(self, terms: Collection[CostTerm] = TERMS) -> BasisShares:
        """The share of these terms' minutes that is measured, published and estimated."""
        return basis_shares((line.minutes, line.basis) for line in self.lines if line.term in terms)

    @property
    def measured_share(self) -> float:
        return self.basis_shares()["measured"]

    def headroom(self, cap: float, limit: float) -> float:
        """Planned minutes that can be added before the cap, or a slow day, stops the build."""
        return min(cap, limit / self.profile.slow_day.value) - self.total

    def time_overruns(self, cap: float, limit: float) -> list[str]:
        overruns = []
        if self.total > cap:
            overruns.append(f"{self.total:.1f} planned minutes are over the cap of {cap:g}")
        if self.slow > limit:
            overruns.append(
                f"on a slow day it takes {self.slow:.1f} minutes, over Kaggle's limit of {limit:g}"
            )
        return overruns

    def memory_overruns(self) -> list[str]:
        sizes = (("host", self.host_gib, self.profile.host_gib), ("GPU", self.gpu_gib, self.profile.gpu_gib))
        return [
            f"it needs {needed:.1f} GiB of {kind} memory, of {there.value:g}"
            for kind, needed, there in sizes
            if needed > there.value
        ]


def estimate(plan: Plan, profile: Profile, studies: int | None = None) -> Cost:
    """Prices a plan for the hidden test set, unless its task or `studies` says otherwise."""
    planned = len(plan.task.folds) or plan.task.limit or plan.competition.hidden_studies
    # On Kaggle a kernel decides on compiling by the planned count, even in the visible run on three studies.
    compile_for = max(planned, studies or 0) if profile.accelerator else studies or planned
    return price(plan_charges(plan, profile).values(), profile, studies or planned, compile_for)


def plan_charges(plan: Plan, profile: Profile) -> Charges:
    """The charges of a whole plan. Raises InputError if a family cannot be priced."""
    by_family, problems = charges_by_family(plan, profile)
    if problems:
        raise InputError(*problems)
    return merge_charges(list(by_family.values()))


def charges_by_family(
    plan: Plan, profile: Profile, known: dict[tuple[Family, Group], Charges] | None = None
) -> tuple[dict[str, Charges], list[Problem]]:
    """Each family's charges before merging, and the problems of the families that cannot be priced.

    Plans that are priced with one profile may pass the same `known`, so that each family is priced once.
    """
    by_family: dict[str, Charges] = {}
    problems: list[Problem] = []
    for family in plan.families:
        work = family, plan.group_of(family)
        try:
            own = (known and known.get(work)) or family_charges(*work, profile)
        except InputError as error:
            problems += error.problems
            continue
        if known is not None:
            known[work] = own
        by_family[family.name] = _held_out(own, *work, profile) if plan.task.kind == "oof" else own
    return by_family, problems


def _held_out(charges: Charges, family: Family, group: Group, profile: Profile) -> Charges:
    """A lane holds every member, but a study goes through one fold's, and through whatever folds share."""
    folds: dict[int | None, tuple[Member, ...]] = defaultdict(tuple)
    for member in family.members:
        folds[member.fold] += (member,)
    each = [family_charges(family.model_copy(update={"members": m}), group, profile) for m in folds.values()]
    return {
        key: charge._replace(
            lane_seconds=sum(fold[key].lane_seconds for fold in each if key in fold) / len(each),
            images=sum(fold[key].images for fold in each if key in fold) / len(each),
        )
        for key, charge in charges.items()
    }


def price(
    charges: Collection[Charge], profile: Profile, studies: int, compile_for: int | None = None
) -> Cost:
    """Prices merged charges. `compile_for` is the number of studies by which compiling is decided."""
    on_slower_lane = math.ceil(studies / profile.lanes)
    start, closing = profile.start_seconds, profile.aggregation_seconds
    compiling = _repaid_compilations(charges, (compile_for or studies) / profile.lanes)
    charges = [Charge(START, start.basis, setup_seconds=start.value), *charges, *compiling]

    setup = sum(charge.setup_seconds for charge in charges)
    lane = on_slower_lane * sum(charge.lane_seconds for charge in charges)
    reading_one = sum(charge.reading_seconds for charge in charges)
    # Each reader's first study is read while the lanes start, and the others while they compute.
    reading = max(studies / profile.readers - 1, 0) * reading_one
    exposed = max(reading_one - setup, 0) + max(reading - lane, 0)
    exposed += profile.reading_drag.value * min(reading, lane)

    parts: dict[tuple[CostTerm, str], list[tuple[float, CostBasis]]] = defaultdict(list)
    for charge in charges:
        if charge.setup_seconds:
            parts["setup", charge.cause].append((charge.setup_seconds, charge.basis))
        if charge.reading_seconds:
            parts["decode", charge.cause].append(
                (exposed * charge.reading_seconds / reading_one, charge.basis)
            )
        if charge.lane_seconds:
            parts["gpu", charge.cause].append((on_slower_lane * charge.lane_seconds, charge.basis))
    blending = profile.aggregation_seconds_per_member.value * sum(charge.members for charge in charges)
    parts["aggregation", BLEND].append((closing.value + blending, closing.basis))
    lines = tuple(
        Line(term, cause, sum(seconds for seconds, _ in own) / 60, weakest({basis for _, basis in own}))
        for (term, cause), own in parts.items()
    )
    return Cost(lines, *memory_gib(charges, profile, studies), studies, profile)


def _repaid_compilations(charges: Collection[Charge], studies_a_lane: float) -> Iterator[Charge]:
    """Charges for the compilations that a kernel will choose to make. Their speed-up gets no credit."""
    lane_seconds: dict[Hashable, float] = defaultdict(float)
    costs: Charges = {}
    for charge in charges:
        if (compilation := charge.compilation) and charge.lane_seconds:
            if compilation.key not in costs:
                costs[compilation.key] = Charge(
                    charge.cause, compilation.basis, setup_seconds=compilation.seconds
                )
            lane_seconds[compilation.key] += charge.lane_seconds
    return (cost for key, cost in costs.items() if compiling_repays(studies_a_lane * lane_seconds[key]))
