"""Reads the machine's folders, devices, cores and memory use from the environment."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from kneec_runtime.errors import RunError


def input_folder() -> Path:
    # Absolute, because a plug-in may change the working directory.
    return Path(os.environ.get("KNEEC_INPUT") or "/kaggle/input").absolute()


def output_folder() -> Path:
    return Path(os.environ.get("KNEEC_OUTPUT") or "/kaggle/working")


def on_kaggle() -> bool:
    """Whether this is a Kaggle run: Kaggle's own variable is set, or KNEEC_INPUT is not."""
    return "KAGGLE_KERNEL_RUN_TYPE" in os.environ or not os.environ.get("KNEEC_INPUT")


@dataclass(frozen=True)
class Machine:
    """The devices that the lanes run on, and the number of CPU cores that this process may use."""

    devices: tuple[str, ...]
    cores: int

    @property
    def lane_threads(self) -> int:
        return max(self.cores // len(self.devices), 1)


def read_machine(default_devices: tuple[str, ...]) -> Machine:
    """Describes this machine, taking its devices from KNEEC_DEVICES if that variable is set."""
    typed = os.environ.get("KNEEC_DEVICES", "").strip().lower()
    devices = tuple(name.strip() for name in typed.split(",")) if typed else default_devices
    for name in devices:
        if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", name):
            raise RunError(
                f"KNEEC_DEVICES has {name!r}; name one device for each lane, as in cpu,cpu or cuda:0,cuda:1"
            )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Machine(tuple("cuda:0" if name == "cuda" else name for name in devices), cores)


def peak_host_bytes() -> int:
    """Returns this process's peak memory on Linux, or else 0. `getrusage` would include its parent's peak."""
    status = Path("/proc/self/status")
    peak = re.search(rb"VmHWM:\s*(\d+) kB", status.read_bytes()) if status.exists() else None
    return int(peak[1]) * 1024 if peak else 0


class CpuClock:
    """Measures the process's CPU time between calls to `lap`, including the work done between requests."""

    def __init__(self) -> None:
        self._last = time.process_time()

    def lap(self) -> float:
        before, self._last = self._last, time.process_time()
        return self._last - before
