"""How a kernel uses the host's cores and memory. The kernel follows these rules, and costing prices them."""

import math

from kneec_runtime.plan.families import Family
from kneec_runtime.plan.inputs import Input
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
    """The number of reader processes that a kernel starts."""
    reading = sum(assumed_reading_seconds(group.input) for group in plan.decode_groups)
    is_oof = plan.task.kind == "oof"
    lane = sum(assumed_lane_seconds(f, plan.group_of(f).input, is_oof=is_oof) for f in plan.families)
    return readers_needed(reading, lane, cores, lanes)


def readers_needed(reading_seconds: float, lane_seconds: float, cores: int, lanes: int) -> int:
    """Enough readers to keep the lanes busy, and at most one for each core. The times are for one study."""
    wanted = lanes * reading_seconds / lane_seconds if lane_seconds else math.inf
    return math.ceil(min(wanted, cores, MAX_READERS))


def assumed_reading_seconds(settings: Input) -> float:
    """A high estimate for one study. A plug-in recipe's time is unknown, so it gets all the readers."""
    return math.inf if hasattr(settings, "code") else _READING_SECONDS_PER_GROUP


def assumed_lane_seconds(family: Family, settings: Input, *, is_oof: bool = False) -> float:
    """A low estimate for one study. A family whose cost is unknown counts as free, and so does a step."""
    if family.is_step:
        return 0
    gmac = sum(family.compute.stage_gmac) if family.compute else 0
    # In an OOF run one member predicts each study, and a frozen encoder runs once for all members.
    passes = 1 if is_oof or family.encoder_weights else len(family.members)
    return passes * (family.declared_seconds or family.images(settings) * gmac / _T4_GMAC_PER_SECOND)
