"""Wraps the device that a lane runs on. All code that differs between CUDA and the CPU is here."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from kneec_runtime.plan import batch_size


@dataclass
class Device:
    """A GPU or the CPU, with the precision and the kind of batching that suit it."""

    target: torch.device
    name: str
    half: bool
    """Whether encoders run in fp16. bf16 is never used, because a T4 only emulates it."""
    fixed_batches: bool
    """Whether short batches are padded to full size, because cuDNN spends seconds on each new shape."""

    @property
    def cuda(self) -> bool:
        return self.target.type == "cuda"

    @property
    def precision(self) -> str:
        return "fp16" if self.half else "fp32"

    def batch_size(self, resolution: int) -> int:
        return batch_size(resolution, cuda=self.fixed_batches)

    def peak_bytes(self) -> int:
        return torch.cuda.max_memory_reserved(self.target) if self.cuda else 0

    def upload(self, array: NDArray[Any]) -> Tensor:
        """Copies an array to the device asynchronously."""
        tensor = torch.from_numpy(array.copy())
        return tensor.pin_memory().to(self.target, non_blocking=True) if self.cuda else tensor

    def synchronize(self) -> None:
        if self.cuda:
            torch.cuda.synchronize()

    def release(self) -> None:
        if self.cuda:
            torch.cuda.empty_cache()


def cpu_device() -> Device:
    return Device(torch.device("cpu"), "cpu", half=False, fixed_batches=False)


class Stopwatch:
    """Attributes a device's time to named pieces of work, without synchronising after each one."""

    def __init__(self, device: Device) -> None:
        self._cuda = device.cuda
        self._start = self._mark()
        self._laps: list[tuple[str, Any]] = []

    def _mark(self) -> Any:
        if not self._cuda:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def charge(self, name: str) -> None:
        """Attributes the time since the previous call to `name`."""
        self._laps.append((name, self._mark()))

    def seconds(self) -> dict[str, float]:
        if self._cuda:
            torch.cuda.synchronize()
        totals: dict[str, float] = defaultdict(float)
        start = self._start
        for name, end in self._laps:
            totals[name] += start.elapsed_time(end) / 1000 if self._cuda else end - start
            start = end
        return dict(totals)


def is_out_of_memory(error: Exception) -> bool:
    """Whether an error means that GPU memory ran out, including the forms that cuBLAS and cuDNN raise."""
    signs = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED", "was unable to find an engine")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def without_cudnn_benchmark() -> Iterator[None]:
    """Turns off cuDNN's search for the fastest kernel, which is wasted on a shape that is seen only once."""
    tuned, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = tuned


def visible_gpus() -> list[str]:
    """Returns the name of each GPU, starting with `cuda:0`."""
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def open_device(name: str, threads: int) -> Device:
    """Configures torch in this process for a lane on `cpu` or `cuda:N`, and returns the device."""
    torch.set_num_threads(threads)
    if name == "cpu":
        return cpu_device()
    torch.cuda.set_device(name)
    torch.backends.cudnn.benchmark = True
    # On newer cards cuDNN would round fp32 to ten bits, and the self-tests would fail.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    return Device(torch.device(name), torch.cuda.get_device_name(name), half=True, fixed_batches=True)
