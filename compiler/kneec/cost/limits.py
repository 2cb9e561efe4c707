"""Explains why a plan exceeds its limits of time or memory."""

from collections import defaultdict

from kneec.base.errors import Problem
from kneec.cost.estimate import Cost, plan_charges
from kneec.cost.memory import GIB
from kneec_runtime.plan import Plan


def fit_problems(plan: Plan, cost: Cost) -> list[Problem]:
    """Lists the exceeded limits with their largest causes.

    A trial may exceed its time, but not its memory.
    """
    problems = []
    if not plan.trial and (overruns := cost.time_overruns(plan.cap, plan.competition.limit_minutes)):
        largest = sorted(cost.lines, key=lambda line: -line.minutes)[:5]
        listing = "".join(f"\n{line.minutes:7.1f} min  {line.term}: {line.cause}" for line in largest)
        message = f"{plan.name} does not fit: {'; '.join(overruns)}. These parts take the most time:{listing}"
        problems.append(
            Problem(
                message,
                help="remove a family or use fewer windows, or set `trial: "
                "true` in the spec to build it anyway",
            )
        )
    if overruns := cost.memory_overruns():
        held: dict[str, float] = defaultdict(float)
        for charge in plan_charges(plan, cost.profile).values():
            held[charge.cause] += (charge.weight_bytes + charge.working_bytes + charge.volume_bytes) / GIB
        listing = "".join(f"\n{held[c]:7.1f} GiB  {c}" for c in sorted(held, key=lambda c: -held[c])[:5])
        message = (
            f"{plan.name} does not fit: {'; '.join(overruns)}. These parts need the most memory:{listing}"
        )
        problems.append(
            Problem(message, help="remove some members, because each GPU holds all of them at once")
        )
    return problems
