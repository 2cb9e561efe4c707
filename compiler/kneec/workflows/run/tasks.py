"""Makes a spec's plan for a task other than submitting: a rehearsal, an OOF run or a calibration."""

from typing import Literal

from kneec.spec.spec import Spec
from kneec.spec.windows import window_counts
from kneec.workflows.run.oof import held_out_folds
from kneec_runtime.plan import Plan, Task, digest

_LONGEST_SLUG = 50


def task_plan(
    spec: Spec,
    kind: Literal["rehearse", "oof", "calibrate"],
    limit: int | None = None,
    *,
    every_count: bool = True,
) -> Plan:
    """Returns the spec's plan for a task other than submitting.

    The plan has a name of its own, so that it never replaces the submission.

    With `every_count`, an OOF run predicts each built-in family at all its window counts.
    """
    plan = spec.plan()
    folds = tuple(held_out_folds(spec, plan).items())[:limit] if kind == "oof" else ()
    families = plan.families
    if kind == "calibrate":
        families = tuple(family.model_copy(update={"compiled": False}) for family in families)
    if kind == "oof" and every_count:
        families = tuple(
            family.model_copy(update={"window_counts": window_counts(family, plan.group_of(family).input)})
            for family in families
        )
    task = Task(kind=kind, limit=limit, folds=folds)
    return plan.model_copy(update={"name": suffixed(plan.name, kind), "task": task, "families": families})


def with_first_members(plan: Plan, count: int) -> Plan:
    """Keeps only the first `count` members of each family, which is enough to time the others."""
    families = tuple(
        family.model_copy(update={"members": family.members[:count]}) for family in plan.families
    )
    return plan.model_copy(update={"families": families})


def suffixed(name: str, suffix: str) -> str:
    """Appends a suffix to a kernel's name, shortening the name if it would be too long for Kaggle."""
    room = _LONGEST_SLUG - len(suffix) - 1
    if len(name) > room:
        name = f"{name[: room - 7].rstrip('-')}-{digest(name)[:6]}"
    return f"{name}-{suffix}"
