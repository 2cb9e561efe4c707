"""The state that all files of one study share while it is being read."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

from kneec_runtime.errors import MachineError
from kneec_runtime.inputs.files import Retries
from kneec_runtime.plan.inputs import FRAME_CACHE_BYTES


@dataclass
class StudyReadState:
    """The I/O threads, the memory budget for decoded frames, and the record of damage for one study."""

    pool: Executor
    damaged: dict[str, str] = field(default_factory=dict)
    """Maps each unreadable `series/file` to the reason."""
    picks: dict[str, dict[str, bool]] = field(default_factory=dict)
    """For each series and file that the current recipe picked, whether it could be decoded."""
    unreadable_series: set[str] = field(default_factory=set)
    """The needed series in which most headers could not be read."""
    dcmread_files: set[tuple[str, str]] = field(default_factory=set)
    """The series and name of each file that a user's code has passed to `pydicom.dcmread`."""
    retries: Retries = field(default_factory=Retries)
    _reserved: int = 0
    _decoded: dict[Callable[[], None], int] = field(default_factory=dict)

    def submit[T](self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        try:
            return self.pool.submit(work, *arguments)
        except RuntimeError as error:
            raise MachineError(f"the machine could not start a reading thread: {error}") from error

    def lost_series(self) -> set[str]:
        """The series that are unreadable, or in which most of the picked slices could not be decoded."""
        lost = {series for series, picks in self.picks.items() if 2 * sum(picks.values()) < len(picks)}
        return lost | self.unreadable_series

    def make_room(self, size: int) -> bool:
        """Evicts the oldest decoded frames until `size` more bytes fit, and returns whether they do."""
        while self._decoded and self._reserved + size > FRAME_CACHE_BYTES:
            evict = next(iter(self._decoded))
            self._reserved -= self._decoded.pop(evict)
            evict()
        return self._reserved + size <= FRAME_CACHE_BYTES

    def reserve(self, size: int) -> None:
        self._reserved += size

    def mark_evictable(self, evict: Callable[[], None], size: int) -> None:
        self._decoded[evict] = size

    def close(self) -> None:
        # The callbacks tie the slices to this object in a cycle, which would keep the frames alive.
        self._decoded.clear()
