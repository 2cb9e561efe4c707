"""What runs in a reader process."""

import time
import zlib
from collections.abc import Sequence

from kneec_runtime.engine.machine import CpuClock, peak_host_bytes
from kneec_runtime.engine.messages import Outcome, ReaderReply
from kneec_runtime.engine.workers import ATTEMPTS
from kneec_runtime.errors import MachineError, RunError
from kneec_runtime.inputs.reader import Reading, StudyReader
from kneec_runtime.inputs.selftest import check_decoders
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.plan import Group


class ReaderService:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._reader = StudyReader(groups)
        self._cpu = CpuClock()

    def ready(self, test_decoders: bool) -> None:
        if test_decoders:
            check_decoders()
        self._cpu.lap()

    def read(self, study: StudyRef) -> ReaderReply:
        reading = self._read_patiently(study)
        checksums = {name: zlib.crc32(volume.pixels.data) for name, volume in reading.volumes.items()}
        outcome = Outcome(study.uid, reading.failed, reading.degraded, list(reading.damaged), checksums)
        return ReaderReply(outcome, reading.volumes, reading.seconds, self._cpu.lap(), peak_host_bytes())

    def _read_patiently(self, study: StudyRef) -> Reading:
        """A mount can recover and memory come free. If not, the run fails: the study is not at fault."""
        for attempt in range(ATTEMPTS):
            time.sleep(attempt)
            try:
                return self._reader.read(study)
            except (MachineError, MemoryError, OSError) as error:
                cause = repr(error)
        raise RunError(f"the machine failed while study {study.uid} was read: {cause}")
