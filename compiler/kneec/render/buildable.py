"""Decides whether a spec can be built. `build`, `plan`, `diff`, `select` and `report` all ask here."""

from dataclasses import dataclass

from kneec.base.errors import CheckError, InputError, KneecError, Problem
from kneec.cost.estimate import Cost, estimate
from kneec.cost.limits import fit_problems
from kneec.render.kernel import check_kernel_size
from kneec.spec.spec import Spec
from kneec_runtime.plan import Plan


@dataclass(frozen=True)
class BuildCheck:
    """What `build` makes of a spec."""

    plan: Plan
    """It may be incomplete if there are errors."""
    cost: Cost | None
    """On Kaggle's machine, or None if a family has no price."""
    errors: tuple[KneecError, ...]
    """Everything that stops the build, other than time and memory."""
    overruns: tuple[Problem, ...]
    """The limits of time and memory that stop it."""

    @property
    def refusals(self) -> tuple[Problem, ...]:
        """The problems in `errors`."""
        return tuple(dict.fromkeys(problem for error in self.errors for problem in error.problems))

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Empty exactly if the spec can be built."""
        return self.refusals + self.overruns

    def require(self) -> Cost:
        """Returns the cost, or raises the error with which `build` stops."""
        if self.errors:
            raise self.errors[0]
        if self.overruns:
            raise CheckError(*self.overruns)
        assert self.cost
        return self.cost


def check_build(spec: Spec, plan: Plan | None = None, cost: Cost | None = None) -> BuildCheck:
    """Runs every check of `build`, and writes nothing.

    `plan` is a plan that the spec has already given, perhaps with another task.
    `cost` saves pricing it again.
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
        cost = cost or estimate(plan, spec.catalog.kaggle_profile)
    except InputError as error:
        errors.append(error)
    if not spec.catalog.families.keys() >= set(spec.family_names):
        cost = None
    return BuildCheck(plan, cost, tuple(errors), tuple(fit_problems(plan, cost)) if cost else ())
