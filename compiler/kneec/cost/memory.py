"""Adds charges up to the peak memory of the host and of each GPU."""

from collections.abc import Collection

from kneec.cost.sharing import Charge
from kneec.spec.profile_schema import Profile
from kneec_runtime.plan.host import MAX_READERS, READ_AHEAD_BYTES, READ_AHEAD_STUDIES
from kneec_runtime.plan.inputs import FRAME_CACHE_BYTES

GIB = 2**30


def memory_gib(charges: Collection[Charge], profile: Profile, studies: int) -> tuple[float, float]:
    """GiB on the host, with as many readers as a kernel can start, and GiB on each GPU."""
    reader_count = min(profile.cores or profile.readers, MAX_READERS)
    volumes = sum(charge.volume_bytes for charge in charges)
    waiting = min(volumes * min(studies, READ_AHEAD_STUDIES), READ_AHEAD_BYTES)
    in_flight = waiting + volumes * (profile.lanes + reader_count)
    lanes = profile.lanes * (profile.lane_host_gib.value + lane_host_bytes(charges, profile) / GIB)
    readers = reader_count * (profile.reader_host_gib.value + reader_host_bytes(charges) / GIB)
    weights, working, _ = _held_bytes(charges)
    gpu = profile.lane_gpu_gib.value + (weights + working + volumes) / GIB
    return lanes + readers + in_flight / GIB, gpu if profile.device == "cuda" else 0.0


def lane_host_bytes(charges: Collection[Charge], profile: Profile) -> float:
    """The host memory that the plan adds to one lane. Every lane holds all members."""
    weights, working, file = _held_bytes(charges)
    # One file is in use and two are read ahead. On a CPU their tensors become the weights.
    return _copy_bytes(charges) + (weights + max(working, file) if profile.device == "cpu" else 3 * file)


def reader_host_bytes(charges: Collection[Charge]) -> float:
    """The host memory that the plan adds to one reader."""
    return min(sum(charge.frame_bytes for charge in charges), FRAME_CACHE_BYTES) + _copy_bytes(charges)


def _copy_bytes(charges: Collection[Charge]) -> float:
    return sum(charge.copy_bytes for charge in charges)


def _held_bytes(charges: Collection[Charge]) -> tuple[float, float, float]:
    """What a lane holds throughout, what it adds while it computes, and its largest file."""
    weights = sum(charge.weight_bytes for charge in charges)
    working = max((charge.working_bytes for charge in charges), default=0)
    return weights, working, max((charge.file_bytes for charge in charges), default=0)
