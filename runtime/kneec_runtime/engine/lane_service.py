"""What runs in a lane process."""

from collections.abc import Collection, Mapping
from pathlib import Path

from kneec_runtime.engine.machine import BOTH_GPUS, CpuClock, Machine, peak_host_bytes
from kneec_runtime.engine.messages import LaneReady, LaneReply
from kneec_runtime.errors import RunError
from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.device import open_device, visible_gpus
from kneec_runtime.models.lane import Lane
from kneec_runtime.plan import Part, Plan


class LaneService:
    def __init__(self, plan: Plan, paths: Mapping[Part, Path], machine: Machine, index: int) -> None:
        _require_gpus(machine.devices)
        self._device = open_device(machine.devices[index], machine.lane_threads)
        self._lane = Lane(plan, paths, self._device)
        self._cpu = CpuClock()

    def ready(self) -> LaneReady:
        lane, device = self._lane, self._device
        return LaneReady(device.name, device.precision, lane.hashes, lane.loading_seconds, peak_host_bytes())

    def predict(self, volumes: Mapping[str, Volume], members: Collection[str] | None) -> LaneReply:
        lane = self._lane
        redone, halved = lane.fp32_batches, lane.out_of_memory
        prediction = lane.predict(volumes, members)
        return LaneReply(
            prediction,
            cpu_seconds=self._cpu.lap(),
            fp32_batches=lane.fp32_batches - redone,
            out_of_memory=lane.out_of_memory - halved,
            peak_host_bytes=peak_host_bytes(),
            peak_device_bytes=self._device.peak_bytes(),
        )

    def compile_speedups(self) -> dict[str, float]:
        return self._lane.compile_speedups()


def _require_gpus(devices: tuple[str, ...]) -> None:
    needed = max((int(name.partition(":")[2]) + 1 for name in devices if name != "cpu"), default=0)
    if needed and len(found := visible_gpus()) < needed:
        advice = "choose the accelerator GPU T4 x2, or set" if devices == BOTH_GPUS else "change"
        raise RunError(
            f"lanes on {','.join(devices)} need {needed} GPU{'s' * (needed > 1)}, "
            f"but found {len(found)}: {', '.join(found) or 'no GPU'}; {advice} KNEEC_DEVICES"
        )
