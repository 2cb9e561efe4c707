"""How a kernel uses the host's cores and memory. The kernel follows these rules, and costing prices them."""

import math

from kneec_runtime.plan.plan import Plan

MAX_READERS = 8
READ_AHEAD_BYTES = 2**30
"""No reader starts on another study while this many bytes of finished ones wait for a lane."""
READ_AHEAD_STUDIES = 128
"""The same limit as a count, for plans whose studies are small."""

# Both err towards more readers, because an idle reader costs only its memory.
_T4_GMAC_PER_SECOND = 2000
_READING_SECONDS_PER_GROUP = 1.0


def reader_count(plan: Plan, cores: int, lanes: int) -> int:
    """The number of reader processes: enough to keep the lanes busy, and at most one for each core.

    A plan with a plug-in recipe gets the maximum, because the time that the recipe takes is unknown.
    """
    limit = min(cores, MAX_READERS)
    model_seconds = _model_seconds(plan)
    groups = plan.decode_groups
    if not model_seconds or any(hasattr(group.input, "code") for group in groups):
        return limit
    return min(math.ceil(lanes * len(groups) * _READING_SECONDS_PER_GROUP / model_seconds), limit)


def _model_seconds(plan: Plan) -> float:
    """A low estimate of a lane's time for one study. A family whose cost is unknown counts as free."""
    total = 0.0
    for family in plan.families:
        gmac = sum(family.compute.stage_gmac) if family.compute else 0
        images = family.images(plan.group_of(family).input)
        # In an OOF run one member predicts each study, and a frozen encoder runs once for all members.
        passes = 1 if plan.task.kind == "oof" or family.encoder_weights else len(family.members)
        total += passes * (family.seconds_per_study or images * gmac / _T4_GMAC_PER_SECOND)
    return total
