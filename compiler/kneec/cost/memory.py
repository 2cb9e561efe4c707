"""Estimates the peak memory of the host and of each GPU from the total of a plan's charges."""

from kneec.cost.sharing import Charge
from kneec.spec.profile_schema import Profile
from kneec_runtime.plan.host import READ_AHEAD_BYTES, READ_AHEAD_STUDIES, readers_needed
from kneec_runtime.plan.inputs import FRAME_CACHE_BYTES

GIB = 2**30


def memory_gib(total: Charge, profile: Profile, studies: int) -> tuple[float, float]:
    """Returns the peak GiB on the host, including the reader processes, and the peak GiB on each GPU."""
    cores = profile.cores or profile.readers
    reader_count = readers_needed(
        total.assumed_reading_seconds, total.assumed_lane_seconds, cores, profile.lanes
    )
    volumes = total.volume_bytes
    waiting = min(volumes * min(studies, READ_AHEAD_STUDIES), READ_AHEAD_BYTES)
    in_flight = waiting + volumes * (profile.lanes + reader_count)
    lanes = profile.lanes * (profile.lane_host_gib.value + lane_host_bytes(total, profile) / GIB)
    readers = reader_count * (profile.reader_host_gib.value + reader_host_bytes(total) / GIB)
    gpu = profile.lane_gpu_gib.value + (total.weight_bytes + total.working_bytes + volumes) / GIB
    return lanes + readers + in_flight / GIB, gpu if profile.device == "cuda" else 0.0


def lane_host_bytes(total: Charge, profile: Profile) -> float:
    """Returns the host memory that the plan adds to one lane process. Every lane holds all members."""
    # One file is in use and two are read ahead. On a CPU their tensors become the weights.
    if profile.device == "cpu":
        return total.copy_bytes + total.weight_bytes + max(total.working_bytes, total.file_bytes)
    return total.copy_bytes + 3 * total.file_bytes


def reader_host_bytes(total: Charge) -> float:
    """Returns the host memory that the plan adds to one reader process."""
    return min(total.frame_bytes, FRAME_CACHE_BYTES) + total.copy_bytes
