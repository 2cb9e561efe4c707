"""Adds charges up to minutes and memory, and says whether a plan fits."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from kneec.base.errors import InputError, Problem
from kneec.cost.charges import Charge, Charges, family_charges
from kneec.spec.profile_schema import Profile
from kneec_runtime.plan import Family, Group, Member, Plan
from kneec_runtime.plan.inputs import FRAME_CACHE_BYTES

CostTerm = Literal["setup", "decode", "gpu", "aggregation"]
GIB = 2**30
START, BLEND = "(start-up)", "(blend)"


@dataclass(frozen=True)
class Line:
    term: CostTerm
    cause: str
    """A family; for `decode` a group; or `START` or `BLEND`."""
    minutes: float
    measured: bool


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
        terms = dict.fromkeys(("setup", "decode", "gpu", "aggregation"), 0.0)
        for line in self.lines:
            terms[line.term] += line.minutes
        return {**terms, "total": self.total, "slow": self.slow}

    @property
    def measured_share(self) -> float:
        return sum(line.minutes for line in self.lines if line.measured) / self.total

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
    """For the hidden test set, unless the plan's task or `studies` says otherwise."""
    count = studies or len(plan.task.folds) or plan.task.limit or plan.competition.hidden_studies
    return price(plan_charges(plan, profile).values(), profile, count)


def plan_charges(plan: Plan, profile: Profile) -> Charges:
    """A shared charge goes to the first family that has it."""
    charges: Charges = {}
    problems: list[Problem] = []
    for family in plan.families:
        try:
            own = family_charges(family, plan.group_of(family), profile)
        except InputError as error:
            problems += error.problems
            continue
        if plan.task.kind == "oof":
            own = _held_out(own, family, plan.group_of(family), profile)
        for key, charge in own.items():
            charges.setdefault(key, charge)
    if problems:
        raise InputError(*problems)
    return charges


def _held_out(charges: Charges, family: Family, group: Group, profile: Profile) -> Charges:
    """A lane holds every member, but a study goes through one fold's, and through whatever folds share."""
    folds: dict[int | None, tuple[Member, ...]] = defaultdict(tuple)
    for member in family.members:
        folds[member.fold] += (member,)
    each = [family_charges(family.model_copy(update={"members": m}), group, profile) for m in folds.values()]
    return {
        key: replace(
            charge,
            lane_seconds=sum(fold[key].lane_seconds for fold in each if key in fold) / len(each),
            images=sum(fold[key].images for fold in each if key in fold) / len(each),
        )
        for key, charge in charges.items()
    }


def price(charges: Collection[Charge], profile: Profile, studies: int) -> Cost:
    on_slower_lane = math.ceil(studies / profile.lanes)
    lane = on_slower_lane * sum(charge.lane_seconds for charge in charges)
    reading_one = sum(charge.reading_seconds for charge in charges)
    # The lanes wait for their first study. The others are read beside them.
    reading = max(studies / profile.readers - 1, 0) * reading_one
    exposed = reading_one + max(reading - lane, 0) + profile.reading_drag.value * min(reading, lane)

    seconds: dict[tuple[CostTerm, str], list[tuple[float, bool]]] = defaultdict(list)
    seconds["setup", START].append((profile.start_seconds.value, profile.start_seconds.measured))
    for charge in charges:
        if charge.setup_seconds:
            seconds["setup", charge.cause].append((charge.setup_seconds, charge.measured))
        if charge.reading_seconds:
            seconds["decode", charge.cause].append(
                (exposed * charge.reading_seconds / reading_one, charge.measured)
            )
        if charge.lane_seconds:
            seconds["gpu", charge.cause].append((on_slower_lane * charge.lane_seconds, charge.measured))
    blending = profile.aggregation_seconds_per_member.value * sum(charge.members for charge in charges)
    closing = profile.aggregation_seconds
    seconds["aggregation", BLEND].append((closing.value + blending, closing.measured))
    lines = tuple(
        Line(term, cause, sum(s for s, _ in parts) / 60, all(measured for _, measured in parts))
        for (term, cause), parts in seconds.items()
    )
    return Cost(lines, *_memory(charges, profile), studies, profile)


def _held_bytes(charges: Collection[Charge]) -> tuple[float, float, float]:
    """What a lane holds throughout, what it adds while it computes, and its largest file."""
    weights = sum(charge.weight_bytes for charge in charges)
    working = max((charge.working_bytes for charge in charges), default=0)
    return weights, working, max((charge.file_bytes for charge in charges), default=0)


def lane_host_bytes(charges: Collection[Charge], profile: Profile) -> float:
    """The host memory that the plan adds to one lane. Every lane holds all members."""
    weights, working, file = _held_bytes(charges)
    # One file is in use and two are read ahead. On a CPU their tensors become the weights.
    return weights + max(working, file) if profile.device == "cpu" else 3 * file


def reader_host_bytes(charges: Collection[Charge]) -> float:
    """The host memory that the plan adds to one reader."""
    return min(sum(charge.frame_bytes for charge in charges), FRAME_CACHE_BYTES)


def _memory(charges: Collection[Charge], profile: Profile) -> tuple[float, float]:
    """GiB on the host, and on each GPU."""
    volumes = sum(charge.volume_bytes for charge in charges)
    # Two studies a lane wait in the queue, and one is on its way to or from each worker.
    in_flight = volumes * (3 * profile.lanes + profile.readers)
    lanes = profile.lanes * (profile.lane_host_gib.value + lane_host_bytes(charges, profile) / GIB)
    readers = profile.readers * (profile.reader_host_gib.value + reader_host_bytes(charges) / GIB)
    host = lanes + readers + in_flight / GIB
    weights, working, _ = _held_bytes(charges)
    gpu = profile.lane_gpu_gib.value + (weights + working + volumes) / GIB
    return host, gpu if profile.device == "cuda" else 0.0


def fit_problems(plan: Plan, cost: Cost) -> list[Problem]:
    """Why the plan may not be built. A trial may overrun its time, but not its memory."""
    problems = []
    if not plan.trial and (overruns := cost.time_overruns(plan.cap, plan.competition.limit_minutes)):
        dearest = sorted(cost.lines, key=lambda line: -line.minutes)[:5]
        listing = "".join(f"\n{line.minutes:7.1f} min  {line.term}: {line.cause}" for line in dearest)
        message = f"{plan.name} does not fit: {'; '.join(overruns)}. These cost most:{listing}"
        problems.append(
            Problem(message, help="drop a family or some windows, or set `trial: true` to risk it")
        )
    if overruns := cost.memory_overruns():
        held: dict[str, float] = defaultdict(float)
        for charge in plan_charges(plan, cost.profile).values():
            held[charge.cause] += (charge.weight_bytes + charge.working_bytes + charge.volume_bytes) / GIB
        listing = "".join(f"\n{held[c]:7.1f} GiB  {c}" for c in sorted(held, key=lambda c: -held[c])[:5])
        message = f"{plan.name} does not fit: {'; '.join(overruns)}. These hold most:{listing}"
        problems.append(Problem(message, help="drop members: each lane holds all of them"))
    return problems
