"""Fills in the receipt as the run progresses."""

import platform
import threading
from collections.abc import Mapping, Sequence
from importlib import metadata

from kneec_runtime.engine.machine import Machine, peak_host_bytes
from kneec_runtime.engine.messages import LaneReply, LaneStartup, ReaderReply, StudyOutcome
from kneec_runtime.engine.route_log import log_route_changes
from kneec_runtime.errors import RunError
from kneec_runtime.plan import Plan
from kneec_runtime.plan.families import STEP_PREFIX
from kneec_runtime.plan.receipt import LaneRecord, MemberRecord, Receipt

MAX_EXAMPLES = 20
_LIBRARIES = (
    *("torch", "timm", "numpy", "pydicom", "pillow", "SimpleITK", "safetensors", "pydantic"),
    *("opencv-python", "opencv-python-headless"),
)


def library_versions(plan: Plan) -> dict[str, str]:
    """Returns the installed versions of Python, of the runtime's libraries and of the plan's wheels."""
    names = [*_LIBRARIES, *(wheel.file.partition("-")[0] for wheel in plan.wheels)]
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in names}
    versions = {name: found.version for name, found in installed.items() if found}
    return {"python": platform.python_version(), **versions}


def new_receipt(plan: Plan) -> Receipt:
    """Returns a receipt that reports a killed run, which stands unless the run later updates it."""
    return Receipt(
        error="the run was killed before it ended",
        name=plan.name,
        plan=plan.sha256,
        task=plan.task.kind,
        trial=plan.trial,
        synthetic=plan.synthetic,
        stand_ins=list(plan.stand_ins),
        versions=library_versions(plan),
    )


class ReceiptRecorder:
    """Adds what the workers report to the receipt."""

    def __init__(self, receipt: Receipt, machine: Machine, readers: int) -> None:
        self.receipt = receipt
        self._machine = machine
        self._reader_peaks = [0] * readers
        self._members: dict[str, MemberRecord] = {}
        self._lock = threading.Lock()
        receipt.readers, receipt.cores = readers, machine.cores

    def lanes_ready(self, lanes: Sequence[LaneStartup]) -> None:
        hashes = lanes[0].hashes
        self._members = {name: MemberRecord(name=name, hashes=files) for name, files in hashes.items()}
        for lane in lanes:
            self.check_files(lane)
        for name, record in self._members.items():
            (self.receipt.steps if name.startswith(STEP_PREFIX) else self.receipt.members).append(record)
        slowest = max(lanes, key=lambda x: sum([*x.loading_seconds.values(), *x.compiling_seconds.values()]))
        self.receipt.seconds.loading = slowest.loading_seconds
        self.receipt.seconds.compiling = slowest.compiling_seconds
        self.receipt.lanes = [
            LaneRecord(
                device=device,
                name=lane.name,
                precision=lane.precision,
                threads=self._machine.lane_threads,
                peak_host_bytes=lane.peak_host_bytes,
                routes=lane.routes,
            )
            for device, lane in zip(self._machine.devices, lanes, strict=True)
        ]

    def check_files(self, lane: LaneStartup) -> None:
        """Raises RunError unless a lane, such as a restarted one, loaded exactly the files in the receipt."""
        if differing := [
            name for name, record in self._members.items() if lane.hashes[name] != record.hashes
        ]:
            raise RunError(f"the files of {', '.join(differing)} changed while the lanes loaded them")

    def study_read(self, reader: int, reply: ReaderReply) -> None:
        with self._lock:
            _add(self.receipt.seconds.reading, reply.seconds)
            self.receipt.seconds.reading_cpu += reply.cpu_seconds
            self._reader_peaks[reader] = max(self._reader_peaks[reader], reply.peak_host_bytes)

    def study_predicted(self, index: int, reply: LaneReply, waited: float, busy: float) -> None:
        lane, seconds = self.receipt.lanes[index], self.receipt.seconds
        with self._lock:
            _add(seconds.computing, reply.prediction.seconds)
            if lane.studies == 0:
                _add(seconds.computing_first, reply.prediction.seconds)
        log_route_changes(index, lane.routes, reply.routes)
        lane.routes = reply.routes
        lane.studies += 1
        lane.waiting_seconds += waited
        lane.busy_seconds += busy
        lane.cpu_seconds += reply.cpu_seconds
        lane.fp32_batches += reply.fp32_batches
        lane.out_of_memory += reply.out_of_memory
        lane.peak_host_bytes = max(lane.peak_host_bytes, reply.peak_host_bytes)
        lane.peak_device_bytes = max(lane.peak_device_bytes, reply.peak_device_bytes)

    def study_done(self, outcome: StudyOutcome) -> None:
        damage = self.receipt.damage
        damage.slices += len(outcome.damaged)
        room = MAX_EXAMPLES - len(damage.examples)
        damage.examples += [f"{outcome.uid}/{text}" for text in outcome.damaged[:room]]
        for kind in outcome.irregular:
            damage.irregular[kind] = damage.irregular.get(kind, 0) + 1
        if outcome.failed:
            damage.failed[outcome.uid] = outcome.failed
        elif outcome.degraded:
            damage.degraded[outcome.uid] = outcome.degraded
        for name in outcome.steps:
            self._members[name].studies += 1
        for name, windows in outcome.windows.items():
            member = self._members[name]
            member.studies += 1
            member.windows = sorted({*member.windows, windows})

    def workers_stopped(self, restarts: int, buffer_peak_bytes: int) -> None:
        self.receipt.restarts = restarts
        lanes = sum(lane.peak_host_bytes for lane in self.receipt.lanes)
        self.receipt.reader_peak_host_bytes = max(self._reader_peaks)
        self.receipt.peak_host_bytes = peak_host_bytes() + sum(self._reader_peaks) + lanes + buffer_peak_bytes


def _add(total: dict[str, float], more: Mapping[str, float]) -> None:
    for name, seconds in more.items():
        total[name] = total.get(name, 0) + seconds
