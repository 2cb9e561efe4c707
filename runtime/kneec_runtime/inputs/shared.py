"""What the files of one study share while it is read: threads, a memory budget and a record of damage."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kneec_runtime.errors import MachineError
from kneec_runtime.plan.inputs import FRAME_CACHE_BYTES

T = TypeVar("T")


@dataclass
class Shared:
    pool: Executor
    damaged: dict[str, str] = field(default_factory=dict)
    """The reason for each `series/file` that could not be read."""
    delivered: dict[str, bool] = field(default_factory=dict)
    """For each series that the running recipe needs, whether it has given an image."""
    _reserved: int = 0
    _decoded: dict[Callable[[], None], int] = field(default_factory=dict)

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        try:
            return self.pool.submit(work, *arguments)
        except RuntimeError as error:
            raise MachineError(f"the machine could not start a reading thread: {error}") from error

    def make_room(self, size: int) -> bool:
        """Forgets the oldest decoded frames until `size` more bytes fit, and says whether they do."""
        while self._decoded and self._reserved + size > FRAME_CACHE_BYTES:
            forget = next(iter(self._decoded))
            self._reserved -= self._decoded.pop(forget)
            forget()
        return self._reserved + size <= FRAME_CACHE_BYTES

    def reserve(self, size: int) -> None:
        self._reserved += size

    def allow_forgetting(self, forget: Callable[[], None], size: int) -> None:
        self._decoded[forget] = size

    def close(self) -> None:
        # The callbacks tie the slices to this object in a cycle, which would keep the frames alive.
        self._decoded.clear()
