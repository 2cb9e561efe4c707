"""Checks whether a spec can be built. `build`, `plan`, `diff`, `select` and `report` all use this check."""

from dataclasses import dataclass, replace

from kneec.base.errors import CheckError, InputError, KneecError, Problem
from kneec.cost.encoders import priced_compute
from kneec.cost.estimate import Cost, estimate
from kneec.cost.limits import fit_problems
from kneec.render.kernel import check_kernel_size
from kneec.spec.spec import Spec
from kneec_runtime.plan import Plan


@dataclass(frozen=True)
class BuildCheck:
    """The result of checking a spec for `kneec build`: its plan, its cost and whatever stops the build."""

    plan: Plan
    """The spec's plan, which may be incomplete if there are errors."""
    cost: Cost | None
    """The cost on Kaggle's machine, or None if a family cannot be priced."""
    errors: tuple[KneecError, ...]
    """Everything that stops the build, other than time and memory."""
    overruns: tuple[Problem, ...]
    """The time and memory limits that the plan exceeds."""

    @property
    def refusals(self) -> tuple[Problem, ...]:
        """The problems that stop the build, other than time and memory."""
        return tuple(dict.fromkeys(problem for error in self.errors for problem in error.problems))

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Every problem that stops the build. It is empty if the spec can be built."""
        return self.refusals + self.overruns

    def require(self) -> Cost:
        """Returns the cost, or raises the error with which `build` stops."""
        if self.errors:
            raise self.errors[0]
        if self.overruns:
            raise CheckError(*self.overruns)
        assert self.cost
        return self.cost


def estimate_on_kaggle(spec: Spec, plan: Plan, studies: int | None = None) -> Cost:
    """Prices the plan on Kaggle's machine. The error for a family without a price shows its catalog line."""
    catalog, problems = spec.catalog, []
    for family in plan.steps_and_families:
        try:
            priced_compute(family, catalog.kaggle_profile)
        except InputError as error:
            declared = catalog.declaration(family.name)
            place = catalog.document.place(declared.keys("model" if declared.entry.model else "encoder"))
            problems += [replace(problem, place=place) for problem in error.problems]
    if problems:
        raise InputError(*problems)
    return estimate(plan, catalog.kaggle_profile, studies)


def check_build(spec: Spec, plan: Plan | None = None, cost: Cost | None = None) -> BuildCheck:
    """Runs every check of `kneec build` without writing anything.

    Pass `plan` to check a plan that was already made from the spec, perhaps with another task. Pass `cost` if
    that plan has already been priced.
    """
    errors: list[KneecError] = []
    try:
        plan = plan or spec.plan()
        if plan.task.kind == "submit":
            spec.require_coverage()
        check_kernel_size(plan)
    except KneecError as error:
        errors.append(error)
        plan = plan or spec.partial_plan()
    try:
        cost = cost or estimate_on_kaggle(spec, plan)
    except InputError as error:
        errors.append(error)
    if not spec.catalog.families.keys() >= set(spec.family_names):
        cost = None
    return BuildCheck(plan, cost, tuple(errors), tuple(fit_problems(plan, cost)) if cost else ())
