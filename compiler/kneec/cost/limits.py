"""Explains why a plan does not fit its limits of time and memory."""

from collections import defaultdict

from kneec.base.errors import Problem
from kneec.cost.estimate import Cost, plan_charges
from kneec.cost.memory import GIB
from kneec_runtime.plan import Plan


def fit_problems(plan: Plan, cost: Cost) -> list[Problem]:
    """Lists the overruns with their largest causes. A trial may overrun its time, but not its memory."""
    problems = []
    if not plan.trial and (overruns := cost.time_overruns(plan.cap, plan.competition.limit_minutes)):
        largest = sorted(cost.lines, key=lambda line: -line.minutes)[:5]
        listing = "".join(f"\n{line.minutes:7.1f} min  {line.term}: {line.cause}" for line in largest)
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
