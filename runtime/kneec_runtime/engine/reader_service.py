"""The service that runs in a reader process: it decodes studies into shared buffers."""

import time
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.engine.machine import CpuClock, peak_host_bytes
from kneec_runtime.engine.messages import ReaderReply, StudyOutcome
from kneec_runtime.engine.transport import write_study
from kneec_runtime.engine.workers import ATTEMPTS
from kneec_runtime.errors import MachineError, RunError
from kneec_runtime.inputs.reader import ReadResult, StudyReader
from kneec_runtime.inputs.selftest import check_decoders
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.plan import Group

_CHECKSUM_BLOCK_BYTES = 4096


class ReaderService:
    """Owns a `StudyReader`, and answers the main process's requests to read a study."""

    def __init__(self, groups: Sequence[Group], test_decoders: bool) -> None:
        self._reader = StudyReader(groups)
        if test_decoders:
            check_decoders()
        self._cpu = CpuClock()

    def ready(self) -> None:
        """Returns the start-up report that every service must give, which is empty for a reader."""

    def read(self, study: StudyRef, buffer_path: str) -> ReaderReply:
        """Reads a study, writes its arrays to the shared buffer, and returns everything else about it."""
        reading = self._read_with_retries(study, buffer_path)
        checksums = {name: sum(map(checksum, arrays.values())) for name, arrays in reading.volumes.items()}
        outcome = StudyOutcome(study.uid, reading.failed, reading.degraded, list(reading.damaged), checksums)
        outcome.irregular, outcome.blank = list(reading.irregular), list(reading.blank)
        return ReaderReply(outcome, reading.seconds, self._cpu.lap(), peak_host_bytes())

    def _read_with_retries(self, study: StudyRef, buffer_path: str) -> ReadResult:
        """Retries after an I/O or memory error.

        If it persists, the run fails, since the study is not at fault.
        """
        for attempt in range(ATTEMPTS):
            time.sleep(attempt)
            try:
                reading = self._reader.read(study)
                write_study(buffer_path, study.uid, reading.volumes)
                return reading
            except (MachineError, MemoryError, OSError) as error:
                cause = repr(error)
        raise RunError(f"the machine failed while study {study.uid} was read: {cause}")


def checksum(array: NDArray[Any]) -> int:
    """Returns a fast checksum of an array, used to check that members' outputs vary with their inputs.

    It covers every byte. Summing blocks first is many times faster than a CRC of the whole array.
    """
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    blocks, rest = np.split(data, [len(data) - len(data) % _CHECKSUM_BLOCK_BYTES])
    sums = blocks.view(np.uint64).reshape(-1, _CHECKSUM_BLOCK_BYTES // 8).sum(axis=1)
    return zlib.crc32(rest.data, zlib.crc32(sums.data))
