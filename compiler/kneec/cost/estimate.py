"""Adds up a plan's charges into an estimate of its minutes and memory."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from kneec.base.errors import InputError, Problem
from kneec.cost.basis import BasisShares, basis_shares, least_reliable
from kneec.cost.charges import family_charges
from kneec.cost.memory import memory_gib
from kneec.cost.sharing import Charge, Charges, Compilation, add_charges, merge_charges
from kneec.spec.profile_schema import CostBasis, Profile
from kneec_runtime.plan import Family, Group, Member, Plan
from kneec_runtime.plan.host import assumed_lane_seconds
from kneec_runtime.plan.routes import is_worth_compiling

CostTerm = Literal["setup", "decode", "gpu", "aggregation"]
TERMS: tuple[CostTerm, ...] = get_args(CostTerm)
START, BLEND = "(start-up)", "(blend)"


@dataclass(frozen=True)
class CostLine:
    """One line of a cost estimate: the minutes that one cause adds to one term.

    A family's GPU time is an example.
    """

    term: CostTerm
    cause: str
    """The name of a family, of a decode group (for the `decode` term), or `START` or `BLEND`."""
    minutes: float
    basis: CostBasis

    @property
    def measured(self) -> bool:
        return self.basis == "measured"


@dataclass(frozen=True)
class Cost:
    """The estimated minutes and peak memory of running a plan on a number of studies."""

    lines: tuple[CostLine, ...]
    """The parts of the total time. No two of them overlap."""
    host_gib: float
    gpu_gib: float
    studies: int
    profile: Profile

    @property
    def total(self) -> float:
        return sum(line.minutes for line in self.lines)

    @property
    def slow(self) -> float:
        """The total minutes on a slow day, when Kaggle's machine runs slower by the profile's factor."""
        return self.total * self.profile.slow_day.value

    @property
    def minutes(self) -> dict[str, float]:
        """The minutes of each term, followed by the `total` and the `slow` day's total."""
        terms: dict[str, float] = dict.fromkeys(TERMS, 0.0)

        for line in self.lines:
            terms[line.term] += line.minutes
        return {**terms, "total": self.total, "slow": self.slow}

    def basis_shares(self, terms: Collection[CostTerm] = TERMS) -> BasisShares:
        """Returns the shares of these terms' minutes that are measured, published and estimated."""
        return basis_shares((line.minutes, line.basis) for line in self.lines if line.term in terms)

    @property
    def measured_share(self) -> float:
        return self.basis_shares()["measured"]

    def headroom(self, cap: float, limit: float) -> float:
        """Returns how many minutes can be added before the plan exceeds `cap`, or `limit` on a slow day."""
        return min(cap, limit / self.profile.slow_day.value) - self.total

    def time_overruns(self, cap: float, limit: float) -> list[str]:
        """Describes each exceeded time limit: the spec's `cap`, and Kaggle's `limit` on a slow day."""
        overruns = []
        if self.total > cap:
            overruns.append(f"{self.total:.1f} planned minutes are over the cap of {cap:g}")
        if self.slow > limit:
            overruns.append(
                f"on a slow day it takes {self.slow:.1f} minutes, over Kaggle's limit of {limit:g}"
            )
        return overruns

    def memory_overruns(self) -> list[str]:
        """Describes each memory limit that is exceeded, on the host or on a GPU."""
        sizes = (("host", self.host_gib, self.profile.host_gib), ("GPU", self.gpu_gib, self.profile.gpu_gib))
        return [
            f"it needs {needed:.1f} GiB of {kind} memory, but the machine has {there.value:g}"
            for kind, needed, there in sizes
            if needed > there.value
        ]


def estimate(plan: Plan, profile: Profile, studies: int | None = None) -> Cost:
    """Estimates a plan's run time and memory.

    The estimate is for the hidden test set, unless the plan's task or `studies` gives a number of studies.
    """
    planned = len(plan.task.folds) or plan.task.limit or plan.competition.hidden_studies
    # On Kaggle a kernel decides on compiling by the planned count, even in the visible run on three studies.
    compile_for = max(planned, studies or 0) if profile.accelerator else studies or planned
    return price(plan_charges(plan, profile).values(), profile, studies or planned, compile_for)


def plan_charges(plan: Plan, profile: Profile) -> Charges:
    """Returns the merged charges of a whole plan. Raises InputError if a family cannot be priced."""
    by_family, problems = charges_by_family(plan, profile)
    if problems:
        raise InputError(*problems)
    return merge_charges(list(by_family.values()))


def charges_by_family(
    plan: Plan, profile: Profile, known: dict[tuple[Family, Group], Charges] | None = None
) -> tuple[dict[str, Charges], list[Problem]]:
    """Returns each family's unmerged charges, and the problems of the families that cannot be priced.

    `known` is a cache. Plans that are priced with the same profile may share it.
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
        by_family[family.name] = _oof_charges(own, *work, profile) if plan.task.kind == "oof" else own
    return by_family, problems


def _oof_charges(charges: Charges, family: Family, group: Group, profile: Profile) -> Charges:
    """Adjusts a family's charges for an OOF run, in which each study goes through only one fold's members."""
    folds: dict[int | None, tuple[Member, ...]] = defaultdict(tuple)
    for member in family.members:
        folds[member.fold] += (member,)
    each = [family_charges(family.model_copy(update={"members": m}), group, profile) for m in folds.values()]
    assumed = assumed_lane_seconds(family, group.input, is_oof=True)
    return {
        key: charge._replace(
            assumed_lane_seconds=charge.assumed_lane_seconds and assumed,
            lane_seconds=sum(fold[key].lane_seconds for fold in each if key in fold) / len(each),
            images=sum(fold[key].images for fold in each if key in fold) / len(each),
        )
        for key, charge in charges.items()
    }


def price(
    charges: Collection[Charge], profile: Profile, studies: int, compile_for: int | None = None
) -> Cost:
    """Turns merged charges into a Cost. `compile_for` is the study count that decides whether to compile."""
    charges = [*charges, *_worthwhile_compilations(charges, (compile_for or studies) / profile.lanes)]
    total = add_charges(charges)
    _, decode, _, aggregation = _term_seconds(total, profile, studies)
    on_slower_lane = math.ceil(studies / profile.lanes)

    parts: dict[tuple[CostTerm, str], list[tuple[float, CostBasis]]] = defaultdict(list)
    if (start := profile.start_seconds).value:
        parts["setup", START].append((start.value, start.basis))
    for charge in charges:
        if charge.setup_seconds:
            parts["setup", charge.cause].append((charge.setup_seconds, charge.basis))
        if charge.reading_seconds:
            share = charge.reading_seconds / total.reading_seconds
            parts["decode", charge.cause].append((decode * share, charge.basis))
        if charge.lane_seconds:
            parts["gpu", charge.cause].append((on_slower_lane * charge.lane_seconds, charge.basis))
    parts["aggregation", BLEND].append((aggregation, profile.aggregation_seconds.basis))
    lines = []
    for (term, cause), own in parts.items():
        seconds, bases = zip(*own, strict=True)
        lines.append(CostLine(term, cause, sum(seconds) / 60, least_reliable(set(bases))))
    return Cost(tuple(lines), *memory_gib(total, profile, studies), studies, profile)


def price_totals(charges: Collection[Charge], profile: Profile, studies: int) -> Cost:
    """A faster `price` that gives only one line for each term, for searches that price many ensembles."""
    total = add_charges([*charges, *_worthwhile_compilations(charges, studies / profile.lanes)])
    terms = zip(TERMS, _term_seconds(total, profile, studies), strict=True)
    lines = tuple([CostLine(term, "", seconds / 60, "estimated") for term, seconds in terms])
    return Cost(lines, *memory_gib(total, profile, studies), studies, profile)


def _term_seconds(total: Charge, profile: Profile, studies: int) -> tuple[float, float, float, float]:
    """Returns the seconds of setup, decoding, GPU work and aggregation."""
    setup = profile.start_seconds.value + total.setup_seconds
    lane = math.ceil(studies / profile.lanes) * total.lane_seconds
    # Each reader's first study is read while the lanes start, and the others while they compute.
    reading = max(studies / profile.readers - 1, 0) * total.reading_seconds
    decode = max(total.reading_seconds - setup, 0) + max(reading - lane, 0)
    decode += profile.reading_drag.value * min(reading, lane)
    blending = profile.aggregation_seconds_per_member.value * total.members
    return setup, decode, lane, profile.aggregation_seconds.value + blending


def _worthwhile_compilations(charges: Collection[Charge], studies_a_lane: float) -> Iterator[Charge]:
    """Yields a charge for each compilation that the kernel will choose to make, ignoring its speed-up."""
    lane_seconds: dict[Compilation, float] = {}
    causes: dict[Compilation, str] = {}
    for charge in charges:
        if (compilation := charge.compilation) and charge.lane_seconds:
            lane_seconds[compilation] = lane_seconds.get(compilation, 0) + charge.lane_seconds
            causes.setdefault(compilation, charge.cause)
    for compilation, seconds in lane_seconds.items():
        if is_worth_compiling(studies_a_lane * seconds):
            yield Charge(causes[compilation], compilation.basis, setup_seconds=compilation.seconds)
