"""What the environment says: folders, devices, cores and memory."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from kneec_runtime.errors import RunError


def input_folder() -> Path:
    return Path(os.environ.get("KNEEC_INPUT") or "/kaggle/input").absolute()  # a plug-in may change folder


def output_folder() -> Path:
    return Path(os.environ.get("KNEEC_OUTPUT") or "/kaggle/working")


def on_kaggle() -> bool:
    """Kaggle sets the first variable. A kernel that is not told where its input is reads Kaggle's mount."""
    return "KAGGLE_KERNEL_RUN_TYPE" in os.environ or not os.environ.get("KNEEC_INPUT")


@dataclass(frozen=True)
class Machine:
    devices: tuple[str, ...]
    cores: int

    @property
    def lane_threads(self) -> int:
        return max(self.cores // len(self.devices), 1)


def read_machine(default_devices: tuple[str, ...]) -> Machine:
    typed = os.environ.get("KNEEC_DEVICES", "").strip().lower()
    devices = tuple(name.strip() for name in typed.split(",")) if typed else default_devices
    for name in devices:
        if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", name):
            raise RunError(
                f"KNEEC_DEVICES has {name!r}; name one device a lane, as in cpu,cpu or cuda:0,cuda:1"
            )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Machine(tuple("cuda:0" if name == "cuda" else name for name in devices), cores)


def peak_host_bytes() -> int:
    """This process's peak on Linux, else 0. `getrusage` would include the peak of whoever started it."""
    status = Path("/proc/self/status")
    peak = re.search(rb"VmHWM:\s*(\d+) kB", status.read_bytes()) if status.exists() else None
    return int(peak[1]) * 1024 if peak else 0


class CpuClock:
    """Splits all of a process's CPU time into laps, so that the work between calls is counted too."""

    def __init__(self) -> None:
        self._last = time.process_time()

    def lap(self) -> float:
        before, self._last = self._last, time.process_time()
        return self._last - before
