"""The service that runs in a lane process: it loads every member on one device and predicts studies."""

from collections.abc import Collection, Mapping
from pathlib import Path

from kneec_runtime.engine.log import log
from kneec_runtime.engine.machine import CpuClock, Machine, peak_host_bytes
from kneec_runtime.engine.messages import LaneReply, LaneStartup
from kneec_runtime.engine.transport import read_study
from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.models.cuda_wait import sleep_while_waiting
from kneec_runtime.models.device import open_device, visible_gpus
from kneec_runtime.models.lane import Lane
from kneec_runtime.plan import Part, Plan
from kneec_runtime.plan.accelerator import Accelerator


class LaneService:
    """Owns one device's `Lane`, and answers the main process's requests to predict a study."""

    def __init__(
        self,
        plan: Plan,
        paths: Mapping[Part, Path],
        machine: Machine,
        index: int,
        studies: int,
        scratch: Path,
    ) -> None:
        """Opens the device and loads the members.

        `studies` is the number that all lanes together should plan for. `scratch` is a folder that the lanes
        share, and that survives a restart of this process.
        """
        _require_gpus(machine.devices, plan.accelerator)
        self._device = open_device(machine.devices[index], machine.lane_threads)
        if self._device.cuda and not sleep_while_waiting(self._device.target.index):
            log(
                f"lane {index} will keep a CPU core busy while it waits for its GPU, because the CUDA driver "
                "refused blocking synchronisation"
            )
        self._lane = Lane(plan, paths, self._device, studies / len(machine.devices), index, scratch)
        self._cpu = CpuClock()

    def ready(self) -> LaneStartup:
        lane, device = self._lane, self._device
        return LaneStartup(
            device.name,
            device.precision,
            lane.hashes,
            lane.loading_seconds,
            lane.compiling_seconds,
            lane.routes,
            peak_host_bytes(),
        )

    def predict(self, uid: str, buffer_path: str, members: Collection[str] | None) -> LaneReply:
        """Predicts the study in a shared buffer with the given members, or with all if that is None."""
        lane = self._lane
        redone, halved = lane.fp32_batches, lane.out_of_memory
        try:
            prediction = lane.predict(read_study(buffer_path, uid), members)
        except PluginError:
            # After a CUDA fault every later study would fail too. Synchronising raises it, so the lane
            # restarts.
            self._device.synchronize()
            raise
        return LaneReply(
            prediction,
            lane.routes,
            cpu_seconds=self._cpu.lap(),
            fp32_batches=lane.fp32_batches - redone,
            out_of_memory=lane.out_of_memory - halved,
            peak_host_bytes=peak_host_bytes(),
            peak_device_bytes=self._device.peak_bytes(),
        )


def _require_gpus(devices: tuple[str, ...], accelerator: Accelerator) -> None:
    needed = max((int(name.partition(":")[2]) + 1 for name in devices if name != "cpu"), default=0)
    if needed and len(found := visible_gpus()) < needed:
        advice = f"run it on {accelerator.name}, or set" if devices == accelerator.devices else "change"
        raise RunError(
            f"lanes on {','.join(devices)} need {needed} GPU{'s' * (needed > 1)}, "
            f"but found {len(found)}: {', '.join(found) or 'no GPU'}; {advice} KNEEC_DEVICES"
        )
