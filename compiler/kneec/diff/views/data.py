"""A Diff as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from kneec.base.errors import Problem
from kneec.diff.compare import Diff
from kneec.diff.minutes import CostChange, SideCost, change_basis
from kneec.diff.sides import DiffSide
from kneec.spec.verified import status_json


def branch_json(diffs: Sequence[Diff], unchanged: Sequence[str]) -> dict[str, object]:
    """Returns the diffs of all the specs that a branch affects, as JSON."""
    specs = [diff_json(diff) for diff in diffs]
    return {"format": 1, "changed": bool(diffs), "specs": specs, "unchanged": list(unchanged)}


def diff_json(diff: Diff) -> dict[str, object]:
    """Returns the diff of two specs as JSON."""
    members = diff.members
    old, new = _total(diff.old, diff.old_budget), _total(diff.new, diff.new_budget)
    return {
        "format": 1,
        "changed": diff.changed,
        "predictions_changed": diff.predictions_changed,
        "old": _side(diff.old, diff.old_budget),
        "new": _side(diff.new, diff.new_budget),
        "members": {"added": members.added, "removed": members.removed, "changed": members.changed},
        "families": _coming_and_going(diff, "family"),
        "groups": _coming_and_going(diff, "group"),
        "changes": [asdict(change) for change in diff.changes],
        "weights": {
            finding: {name: {"old": was, "new": now} for name, (was, now) in families.items()}
            for finding, families in diff.weights.items()
        },
        "minutes": {
            "old": old,
            "new": new,
            "delta": None if old is None or new is None else diff.added_minutes,
            "measured_share": change_basis(diff.causes)["measured"],
            "basis": change_basis(diff.causes),
            "causes": [_cause(cause) for cause in diff.causes],
        },
        "plugins": [asdict(edit) for edit in diff.plugins],
        "refusals": [_problem(problem) for problem in diff.refusals],
        "verification": {
            "old": status_json(diff.old_verification),
            "new": status_json(diff.new_verification),
        },
        **_oof(diff),
    }


def _cause(cause: CostChange) -> dict[str, object]:
    measured = [term for term, basis in cause.bases.items() if basis == "measured"]
    return {**asdict(cause), "measured": measured, "minutes": cause.minutes}


def _total(side: DiffSide, budget: SideCost | None) -> float | None:
    if budget is None:
        return 0.0 if side.absent else None
    return None if budget.unpriced else budget.cost.total


def _side(side: DiffSide, budget: SideCost | None) -> dict[str, object]:
    state = "absent" if side.absent else "invalid" if side.errors else "valid"
    known = {"spec": side.label, "state": state, "errors": [_problem(problem) for problem in side.errors]}
    if budget is None:
        return dict(known)
    return {
        **known,
        "name": budget.plan.name,
        "cap": budget.plan.cap,
        "trial": budget.plan.trial,
        "minutes": budget.cost.minutes,
        "measured_share": budget.cost.measured_share,
        "basis": budget.cost.basis_shares(),
        "unpriced": budget.unpriced,
        "headroom": budget.headroom,
        "overruns": budget.time_overruns + budget.cost.memory_overruns(),
        "memory_gib": {"host": budget.cost.host_gib, "gpu": budget.cost.gpu_gib},
    }


def _coming_and_going(diff: Diff, scope: str) -> dict[str, list[str]]:
    return {
        field: [change.subject for change in diff.changes if (change.scope, change.field) == (scope, field)]
        for field in ("added", "removed")
    }


def _problem(problem: Problem) -> dict[str, object]:
    place = problem.place
    where = place and {"file": place.file, "line": place.line, "column": place.column}
    return {"message": problem.message, "help": problem.help, "place": where}


def _oof(diff: Diff) -> dict[str, object]:
    if (oof := diff.oof) is None:
        return {"auc": None, "oof": None}
    status = "measured" if oof.measured else "unavailable" if oof.unavailable else "not measurable"
    auc = oof.measured and asdict(oof.measured)
    if auc:
        auc = auc.pop("change") | auc
    return {
        "auc": auc,
        "oof": {"status": status, "reason": oof.unavailable, "unmeasurable": oof.unmeasurable},
    }
