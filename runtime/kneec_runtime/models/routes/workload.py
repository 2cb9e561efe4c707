"""Estimates a lane's workload, which decides whether compiling an encoder is worthwhile."""

from collections.abc import Hashable, Iterable

from kneec_runtime.plan import Family, Plan
from kneec_runtime.plan.routes import padded_images


def planned_images(plan: Plan, families: Iterable[Family], studies: float) -> float:
    """Returns the number of images that the families will encode, counting shared stages only once."""
    if not plan.task.may_compile:
        return 0
    passes: dict[Hashable, float] = {}
    for family in families:
        images = padded_images(family, plan.group_of(family).input, cuda=True)
        if plan.task.kind == "oof":  # a study is predicted only by the members of one fold
            images //= len({member.fold for member in family.members})
        for member in family.members:
            stages = member.stages or (family.parts(member)[0],)
            passes |= {(family.images_key, stage): images / len(stages) for stage in stages}
    return studies * sum(passes.values())
