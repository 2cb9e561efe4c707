"""The phrases that the terminal's diff and the pull-request comment share."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from kneec.base.errors import Problem
from kneec.base.text import counted
from kneec.cost.basis import describe_basis, limited_to
from kneec.cost.estimate import TERMS
from kneec.diff.compare import Diff
from kneec.diff.fields import SHORT_HASH
from kneec.diff.minutes import SideCost, change_basis
from kneec.diff.oof import OofEffect
from kneec.diff.plugins import PluginEdit
from kneec.diff.sides import DiffSide
from kneec.diff.views.rows import signed, wrapped
from kneec.spec.verified import describe_status

if TYPE_CHECKING:
    from kneec.oof.scoring.bootstrap import Interval
    from kneec.oof.scoring.comparison import MeasuredChange

KNOCK_ON = "knock-on effects"
_MAX_FINDINGS = 3
_WIDEST = 92


def names(diff: Diff, *, in_branch: bool) -> list[str]:
    """Returns the names for a diff's title: one, or the old and the new.

    In a branch it is the spec's path, since two folders may hold specs of the same name.
    """
    plans = [side.plan for side in (diff.old, diff.new) if side.plan and not in_branch]
    return list(dict.fromkeys(plan.name for plan in plans)) or [diff.new.label]


def verdict(diff: Diff) -> list[str]:
    """Returns the phrases of the headline: the change in minutes, then the headroom.

    They hold none of the user's text, so they need no escaping.
    """
    old, new = diff.old_budget, diff.new_budget
    if diff.new.errors:
        return ["invalid"]
    status = _status(diff)
    unpriced = any(side and side.unpriced for side in (old, new))
    if new and not (diff.changes and (diff.causes or unpriced)):
        same = "same cost: " if diff.changes else ""
        return [
            *(status or ["predictions change"]),
            f"{same}{_total(new)} min, {describe_basis(new.cost.basis_shares())}",
            _room(new),
        ]
    added = _minutes(new, "total") - _minutes(old, "total")
    change = f"{signed(added)} min{' for what can be priced' if unpriced else ''}"
    minutes = f"{change}, {describe_basis(change_basis(diff.causes))} ({_total(old)} → {_total(new)})"
    return [*status, minutes, *([_room(new)] if new else [])]


def _status(diff: Diff) -> list[str]:
    if diff.new.absent:
        return ["removed"]
    if diff.old.plan is None:
        return ["new" if diff.old.absent else "valid again"]
    effects = {change.effect for change in diff.changes}
    if effects & {"blend", "members"}:
        return []
    return ["not fully compared" if "unknown" in effects else "same predictions" if effects else "no change"]


def _total(budget: SideCost | None) -> str:
    return f"{'at least ' if budget and budget.unpriced else ''}{_minutes(budget, 'total'):.1f}"


def _room(budget: SideCost) -> str:
    plan, cost = budget.plan, budget.cost
    if budget.headroom >= 0:
        return f"{'at most ' if budget.unpriced else ''}{budget.headroom:.1f} min of headroom"
    if cost.total > plan.cap:
        return f"{cost.total - plan.cap:.1f} min OVER THE CAP of {plan.cap:g}"
    return f"{cost.slow - plan.competition.limit_minutes:.1f} min OVER THE LIMIT on a slow day"


def alerts(diff: Diff) -> list[str]:
    """Returns the warnings that a reviewer must not miss, such as why the spec cannot be built."""
    return [f"! {line}" for alert in _alerts(diff) for line in wrapped(alert, _WIDEST)]


def _alerts(diff: Diff) -> Iterator[str]:
    if diff.old.errors and not diff.new.errors:
        yield f"the old spec is invalid, so all of the new one counts as added: {diff.old.errors[0].message}"
    yield from (f"cannot be built: {_brief(problem)}" for problem in diff.refusals)
    if new := diff.new_budget:
        yield from new.plan.warnings
        overruns = [*([] if new.plan.trial else new.time_overruns), *new.cost.memory_overruns()]
        yield from (f"cannot be built: {overrun}" for overrun in overruns)


def _brief(problem: Problem) -> str:
    return f"{problem.message}; {problem.help}" if problem.help else problem.message


def member_counts(diff: Diff) -> str:
    """Says how the numbers of members, families and decode groups change."""
    members, sides = diff.members, (diff.old, diff.new)
    moved = {"added": members.added, "removed": members.removed, "changed": members.changed}
    detail = ", ".join(f"{len(names)} {what}" for what, names in moved.items() if names)
    families = _both(*(str(len(side.shares)) for side in sides))
    groups = _both(*(str(len(side.plan.decode_groups) if side.plan else 0) for side in sides))
    count = _both(*map(_member_count, sides))
    return f"{count}{f' ({detail})' if detail else ''}; families {families}; decode groups {groups}"


def _member_count(side: DiffSide) -> str:
    return str(len(side.plan.members) if side.plan else 0)


def _both(old: str, new: str) -> str:
    return old if old == new else f"{old} → {new}"


class TermRow(NamedTuple):
    """One stage of the run, such as `gpu`, with its old and new minutes as text."""

    name: str
    change: str
    change_basis: str
    old: str
    new: str
    basis: str


def term_rows(diff: Diff) -> list[TermRow]:
    """Returns a row for each stage of the run, for the total and for a slow day."""
    last = diff.new_budget or diff.old_budget
    assert last
    covered = {term: (term,) for term in TERMS} | {"total": TERMS, "slow day": TERMS}
    rows = []
    for name, terms in covered.items():
        old, new = (_minutes(side, name.removesuffix(" day")) for side in (diff.old_budget, diff.new_budget))
        best = last.cost.profile.slow_day.basis if name == "slow day" else "measured"
        change = signed(new - old), describe_basis(limited_to(best, change_basis(diff.causes, terms)))
        totals = f"{old:.1f}", f"{new:.1f}", describe_basis(limited_to(best, last.cost.basis_shares(terms)))
        rows.append(TermRow(name, *(change if new != old else ("", "")), *totals))
    return rows


def _minutes(budget: SideCost | None, term: str) -> float:
    """Returns a stage's minutes rounded as printed, so that printed differences add up."""
    return round(budget.cost.minutes[term], 1) if budget else 0.0


def headroom(diff: Diff) -> str:
    """Says how many minutes are left before the cap or the slow-day limit, whichever is nearer."""
    sides = [side for side in (diff.old_budget, diff.new_budget) if side]
    plan, cost = sides[-1].plan, sides[-1].cost
    minutes, limit = (
        _both(f"{sides[0].headroom:.1f}", f"{sides[-1].headroom:.1f}"),
        plan.competition.limit_minutes,
    )
    if plan.cap * cost.profile.slow_day.value <= limit:
        return f"{minutes} min under the cap of {plan.cap:g}"
    return f"{minutes} min before a slow day passes Kaggle's limit of {limit:g}"


def memory(diff: Diff) -> str:
    """Says how the estimated RAM and GPU memory change."""
    costs = [side.cost for side in (diff.old_budget, diff.new_budget) if side]
    first, last = costs[0], costs[-1]
    host = f"{_both(f'{first.host_gib:.1f}', f'{last.host_gib:.1f}')} of {last.profile.host_gib.value:g} GiB"
    gpu = f"{_both(f'{first.gpu_gib:.1f}', f'{last.gpu_gib:.1f}')} of {last.profile.gpu_gib.value:g} GiB"
    return f"{host} on the host{f', {gpu} on each GPU' if last.gpu_gib else ''} (estimated)"


def studies(diff: Diff) -> str:
    """Says how many studies the minutes are for."""
    side = diff.new_budget or diff.old_budget
    assert side
    return counted(side.cost.studies, "study", "studies")


def verified_lines(diff: Diff) -> list[str]:
    """Which families of the new side are verified. Empty if none of either side has ever passed."""
    old, new = diff.old_verification, diff.new_verification
    if not new or not any(status.verified or status.reason for status in (*old.values(), *new.values())):
        return []
    lost = [name for name in new if name in old and old[name].verified and not new[name].verified]
    lines = [describe_status(new), *([f"no longer verified: {', '.join(lost)}"] if lost else [])]
    return [part for line in lines for part in wrapped(line, _WIDEST)]


def plugin_title(edit: PluginEdit) -> str:
    """Summarises an edit to a plug-in by its hashes and its numbers of added and removed lines."""
    added, removed = (sum(line.startswith(sign) for line in edit.lines) for sign in "+-")
    was = f"{edit.old_sha256[:SHORT_HASH]} → " if edit.old_sha256 else "new, "
    return f"{was}{edit.new_sha256[:SHORT_HASH]}, +{added} -{removed} lines"


def oof_lines(diff: Diff) -> list[str]:
    """Says how the OOF score changes, or why that cannot be measured."""
    lines = _oof(diff.oof) if diff.oof else []
    return [part for line in lines for part in wrapped(line, _WIDEST)]


def _oof(oof: OofEffect) -> list[str]:
    unseen = "; ".join(oof.unmeasurable)
    if oof.measured:
        lines = list(_measured(oof.measured))
    elif oof.unavailable:
        lines = [f"unavailable: {oof.unavailable}"]
    else:
        return [f"not measurable on OOF: {unseen or 'the stored predictions order the studies as before'}"]
    left_out = ", and so left out" if oof.measured else ""
    return [*lines, *([f"not measurable on OOF{left_out}: {unseen}"] if unseen else [])]


def _measured(measured: "MeasuredChange") -> Iterator[str]:
    synthetic = "SYNTHETIC tables: " if measured.synthetic else ""
    yield f"{synthetic}macro AUC {_interval(measured.change)} ({measured.old:.4f} → {measured.new:.4f})"
    yield f"95% paired interval on {measured.studies:,} studies, with both ensembles held fixed"
    for side in measured.selected:
        yield f"the {side} spec was selected on these same studies, so its score is optimistic"
    moved = [f"{finding} {_interval(change)}" for finding, change in measured.moved.items()]
    yield from moved[:_MAX_FINDINGS]
    if rest := list(measured.moved.items())[_MAX_FINDINGS:]:
        yield f"also moved: {', '.join(f'{finding} {_auc(change.delta)}' for finding, change in rest)}"


def _interval(change: "Interval") -> str:
    return f"{_auc(change.delta)} [{_auc(change.low)}, {_auc(change.high)}]"


def _auc(change: float) -> str:
    return f"{change:+.4f}" if abs(change) >= 0.00005 else f"{change:+.1e}" if change else "0"
