"""A plan and its cost, as tables and as JSON."""

from dataclasses import asdict

from rich.table import Table

from kneec.base.errors import printable
from kneec.cli.views.tables import console, table
from kneec.cost.estimate import Cost
from kneec.render.summary import describe_blend, describe_family, describe_input, headline
from kneec_runtime.plan import Plan, family_shares


def plan_json(plan: Plan, cost: Cost) -> dict[str, object]:
    return {
        "format": 1,
        "name": plan.name,
        "plan": plan.sha256,
        "cap": plan.cap,
        "trial": plan.trial,
        "members": [member.name for member in plan.members],
        "unpinned": plan.unpinned,
        "groups": [
            {
                "name": group.name,
                "input": group.input.model_dump(mode="json", exclude={"code": {"source"}}),
                "families": [family.name for family in plan.families if family.group == group.name],
            }
            for group in plan.groups
        ],
        "weights": plan.member_shares(),
        "profile": cost.profile.name,
        "studies": cost.studies,
        "minutes": cost.minutes,
        "lines": [asdict(line) for line in cost.lines],
        "headroom": cost.headroom(plan.cap, plan.competition.limit_minutes),
        "memory_gib": {"host": cost.host_gib, "gpu": cost.gpu_gib},
    }


def print_plan(plan: Plan, cost: Cost) -> None:
    out = console()
    out.print("; ".join([f"{plan.name}: {headline(plan)}", *plan.warnings]), style="bold")
    lines = [
        *(f"{group.name}: {describe_input(group.input)}" for group in plan.groups),
        *(f"{family.name}: {describe_family(family)}" for family in plan.families),
        *map(describe_blend, plan.blends),
    ]
    out.print("", *(f"  {printable(line)}" for line in lines), "", sep="\n", soft_wrap=True)
    out.print(_membership(plan), "", _minutes(cost), "", *_totals(plan, cost), sep="\n")


def _membership(plan: Plan) -> Table:
    findings = plan.competition.findings
    shares = table("weight, %", *(f">{_short(finding)}" for finding in findings))
    for family, weights in family_shares(plan.blends).items():
        shares.add_row(family, *(f"{100 * weight:.3g}" if weight else "-" for weight in weights))
    return shares


def _short(finding: str) -> str:
    """Two short lines, so that twelve findings fit a terminal."""
    return "\n".join(word[:4] for word in printable(finding).split(maxsplit=1))


def _minutes(cost: Cost) -> Table:
    minutes = table("term", "cause", ">minutes", "basis")
    for term, total in cost.minutes.items():
        minutes.add_row("slow day" if term == "slow" else term, "", f"{total:.1f}", "", style="bold")
        for line in cost.lines:
            if line.term == term:
                minutes.add_row(
                    "", line.cause, f"{line.minutes:.1f}", "measured" if line.measured else "estimated"
                )
    return minutes


def _totals(plan: Plan, cost: Cost) -> list[str]:
    profile, limit = cost.profile, plan.competition.limit_minutes
    gpu = f", {cost.gpu_gib:.1f} of {profile.gpu_gib.value:g} GiB on each GPU" if cost.gpu_gib else ""
    return [
        f"headroom  {cost.headroom(plan.cap, limit):.1f} minutes, within a cap of {plan.cap:g} "
        f"and a slow day of {limit:g}",
        f"memory    {cost.host_gib:.1f} of {profile.host_gib.value:g} GiB on the host{gpu} (estimated)",
        f"profile   {printable(profile.name)}; {cost.studies:,} studies; "
        f"{cost.measured_share:.0%} of the minutes rest on measured figures",
    ]
