"""A plan and its cost, as tables and as JSON."""

from collections.abc import Mapping
from dataclasses import asdict

from rich.table import Table

from kneec.base.errors import printable
from kneec.cli.views.tables import console, table
from kneec.cost.basis import describe_basis
from kneec.cost.estimate import Cost
from kneec.render.summary import describe_blend, describe_family, describe_group, headline
from kneec.spec.verified import VerificationStatus, describe_status, status_json
from kneec_runtime.plan import Plan, family_shares


def plan_json(
    plan: Plan, cost: Cost, on_kaggle: Cost, statuses: Mapping[str, VerificationStatus]
) -> dict[str, object]:
    """`cost` is by the catalog's profile. The limits apply to `on_kaggle`, which is usually the same."""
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


def print_plan(plan: Plan, cost: Cost, on_kaggle: Cost, statuses: Mapping[str, VerificationStatus]) -> None:
    out = console()
    out.print("; ".join([f"{plan.name}: {headline(plan)}", *plan.warnings]), style="bold")
    lines = [
        *(f"{group.name}: {describe_group(group)}" for group in plan.all_groups),
        *(f"{family.name}: {describe_family(family)}" for family in plan.families),
        *map(describe_blend, plan.blends),
    ]
    out.print("", *(f"  {printable(line)}" for line in lines), "", sep="\n", soft_wrap=True)
    out.print(_membership(plan), "", _minutes(cost), "", *_totals(plan, cost, on_kaggle), sep="\n")
    out.print(printable(f"verified  {describe_status(statuses)}"), soft_wrap=True)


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
                minutes.add_row("", line.cause, f"{line.minutes:.1f}", line.basis)
    return minutes


def _totals(plan: Plan, cost: Cost, on_kaggle: Cost) -> list[str]:
    limit, kaggle = plan.competition.limit_minutes, on_kaggle.profile
    gpu = f"{on_kaggle.gpu_gib:.1f} of {kaggle.gpu_gib.value:g} GiB on each GPU"
    limits = [
        f"headroom  {on_kaggle.headroom(plan.cap, limit):.1f} minutes, within a cap of {plan.cap:g} "
        f"and a slow day of {limit:g}",
        f"memory    {on_kaggle.host_gib:.1f} of {kaggle.host_gib.value:g} GiB on the host, {gpu} (estimated)",
    ]
    profile = (
        f"profile   {printable(cost.profile.name)}; {cost.studies:,} studies; "
        f"the minutes are {describe_basis(cost.basis_shares())}"
    )
    if cost is on_kaggle:
        return [*limits, profile]
    return [
        profile,
        f"memory    {cost.host_gib:.1f} GiB on that host (estimated)",
        "",
        f"A submission is checked against {printable(kaggle.name)}:",
        f"total     {on_kaggle.total:.1f} minutes, {describe_basis(on_kaggle.basis_shares())}",
        *limits,
    ]
