"""The output of `kneec plan`, as text and as JSON."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict

from rich.table import Table

from kneec.base.errors import printable
from kneec.base.text import counted
from kneec.cli.views.tables import console, percent, table, weights_table
from kneec.cost.estimate import Cost
from kneec.render.summary import component_lines, describe_timings, headline
from kneec.spec.verified import VerificationStatus, describe_status, status_json
from kneec_runtime.plan import Plan, family_shares


def plan_json(
    plan: Plan, cost: Cost, on_kaggle: Cost, statuses: Mapping[str, VerificationStatus]
) -> dict[str, object]:
    """The plan as JSON. `cost` is for the catalog's profile, and `on_kaggle` for the submission's machine."""
    return {
        "format": 1,
        "name": plan.name,
        "plan": plan.sha256,
        "cap": plan.cap,
        "trial": plan.trial,
        "members": [member.name for member in plan.members],
        "unpinned": plan.unpinned,
        "verification": status_json(statuses),
        "groups": [
            {
                "name": group.name,
                "input": group.input.model_dump(mode="json", exclude={"code": {"source"}}),
                "families": [family.name for family in plan.families if family.group == group.name],
                "from": group.origin and group.origin.name,
                "measured": group.measured and group.measured.model_dump(),
            }
            for group in plan.all_groups
        ],
        "weights": plan.member_shares(),
        "profile": cost.profile.name,
        "studies": cost.studies,
        "minutes": cost.minutes,
        "lines": [{**asdict(line), "measured": line.measured} for line in cost.lines],
        "basis": cost.basis_shares(),
        "headroom": on_kaggle.headroom(plan.cap, plan.competition.limit_minutes),
        "memory_gib": {"host": cost.host_gib, "gpu": cost.gpu_gib},
        "kaggle": {"profile": on_kaggle.profile.name, "minutes": on_kaggle.minutes},
    }


def print_plan(
    plan: Plan, cost: Cost, on_kaggle: Cost, statuses: Mapping[str, VerificationStatus], *, detail: bool
) -> None:
    """Prints the run time first, then each family's share of the time and of the weight."""
    out, shares = console(), family_shares(plan.blends)
    varies = any(len(set(weights)) > 1 for weights in shares.values())
    out.print(_verdict(plan, on_kaggle), *plan.warnings, sep="\n", style="bold")
    out.print("", _families(plan, on_kaggle, None if varies else shares), sep="\n")
    if varies:
        by_finding = {
            finding: {name: weights[column] for name, weights in shares.items()}
            for column, finding in enumerate(plan.competition.findings)
        }
        out.print("", weights_table(by_finding), sep="\n")
    lines = [*_limits(plan, on_kaggle), f"Verified: {describe_status(statuses)}."]
    if cost is not on_kaggle:
        lines.append(
            f"On your own machine ({cost.profile.name}) it should take {cost.total:.1f} minutes and "
            f"{cost.host_gib:.1f} GiB, but a submission is checked against Kaggle's."
        )
    out.print("", *map(printable, lines), sep="\n")
    if not detail:
        out.print("Add --detail to see the models, their inputs and where the time goes.")
        return
    out.print("", f"The plan has {headline(plan)}.", sep="\n")
    out.print(*(f"  {printable(line)}" for line in component_lines(plan)), sep="\n", soft_wrap=True)
    out.print("", printable(f"Where the time goes, on {cost.profile.name}:"), _minutes(cost), sep="\n")


def _verdict(plan: Plan, cost: Cost) -> str:
    if cost.time_overruns(plan.cap, plan.competition.limit_minutes):
        outcome = "which is too long"
    else:
        outcome = "but needs too much memory" if cost.memory_overruns() else "which fits"
    studies = counted(cost.studies, "study", "studies")
    return f"{plan.name} should take {cost.total:.1f} minutes on Kaggle for {studies}, {outcome}."


def _families(plan: Plan, cost: Cost, shares: Mapping[str, tuple[float, ...]] | None) -> Table:
    """A row for each family. `shares` adds a column of weights, if they are the same in every finding."""
    minutes: dict[str, float] = defaultdict(float)
    for line in cost.lines:
        if line.term != "decode":  # Its cause is an input, which may have the same name as a family.
            minutes[line.cause] += line.minutes
    rows = table("family", ">members", ">minutes", *([">weight"] if shares else []))
    for family in plan.families:
        weight = [percent(shares[family.name][0])] if shares else []
        rows.add_row(family.name, str(len(family.members)), f"{minutes[family.name]:.1f}", *weight)
    shared = cost.total - sum(minutes[family.name] for family in plan.families)
    rows.add_row("(start-up and inputs)", "", f"{shared:.1f}")
    return rows


def _minutes(cost: Cost) -> Table:
    minutes = table("stage", "for", ">minutes", "timing is")
    for term, total in cost.minutes.items():
        minutes.add_row("slow day" if term == "slow" else term, "", f"{total:.1f}", "", style="bold")
        for line in cost.lines:
            if line.term == term:
                minutes.add_row("", line.cause, f"{line.minutes:.1f}", line.basis)
    return minutes


def _limits(plan: Plan, cost: Cost) -> list[str]:
    limit, machine = plan.competition.limit_minutes, cost.profile
    headroom = cost.headroom(plan.cap, limit)
    if plan.cap * machine.slow_day.value <= limit:
        bound = f"the spec's cap of {plan.cap:g} minutes"
    else:
        bound = "that limit on a slow day"
    room = (
        f"add {headroom:.1f} minutes and stay" if headroom >= 0 else f"remove {-headroom:.1f} minutes to be"
    )
    return [
        f"If Kaggle has a slow day it takes {cost.slow:.1f} minutes; the limit is {limit:g}.",
        f"Headroom: you {'can' if headroom >= 0 else 'must'} {room} within {bound}.",
        f"Memory: about {cost.host_gib:.1f} of {machine.host_gib.value:g} GiB of RAM, "
        f"and {cost.gpu_gib:.1f} of {machine.gpu_gib.value:g} GiB on each GPU.",
        describe_timings(cost.basis_shares()),
    ]
