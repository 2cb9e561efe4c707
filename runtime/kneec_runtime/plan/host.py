"""The rules for how a kernel uses CPU cores and memory. The kernel and the cost model both follow them."""

import math

from kneec_runtime.plan.families import Family
from kneec_runtime.plan.inputs import Input
from kneec_runtime.plan.plan import Plan

MAX_READERS = 8
READ_AHEAD_BYTES = 2**30
"""Readers pause while this many bytes of decoded studies are waiting for a lane."""
READ_AHEAD_STUDIES = 128
"""Readers also pause while this many decoded studies are waiting, which matters for small studies."""

# Both estimates favour more readers, because an idle reader costs only memory.
_T4_GMAC_PER_SECOND = 2000
_READING_SECONDS_PER_GROUP = 1.0


def reader_count(plan: Plan, cores: int, lanes: int) -> int:
    """The number of reader processes that a kernel starts."""
    reading = sum(assumed_reading_seconds(group.input) for group in plan.decode_groups)
    is_oof = plan.task.kind == "oof"
    lane = sum(assumed_lane_seconds(f, plan.group_of(f).input, is_oof=is_oof) for f in plan.families)
    return readers_needed(reading, lane, cores, lanes)


def readers_needed(reading_seconds: float, lane_seconds: float, cores: int, lanes: int) -> int:
    """Returns how many readers keep the lanes busy, given the seconds for one study. At most one per core."""
    wanted = lanes * reading_seconds / lane_seconds if lane_seconds else math.inf
    return math.ceil(min(wanted, cores, MAX_READERS))


def assumed_reading_seconds(settings: Input) -> float:
    """Returns a high estimate of the time to read one study. It is infinite for a plug-in recipe."""
    return math.inf if hasattr(settings, "code") else _READING_SECONDS_PER_GROUP


def assumed_lane_seconds(family: Family, settings: Input, *, is_oof: bool = False) -> float:
    """Returns a low estimate of a family's time for one study. It is 0 if unknown, or for a learned step."""
    if family.is_step:
        return 0
    gmac = sum(family.compute.stage_gmac) if family.compute else 0
    # In an OOF run one member predicts each study, and a frozen encoder runs once for all members.
    passes = 1 if is_oof or family.encoder_weights else len(family.members)
    return passes * (family.declared_seconds or family.images(settings) * gmac / _T4_GMAC_PER_SECOND)
