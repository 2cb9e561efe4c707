"""Carries a study's arrays from a reader to a lane, in a buffer that both processes can open.

The main process owns the buffers and passes on only their paths, so the arrays are copied twice: into the
buffer and out of it. A study stays in its buffer until it is predicted, and so survives the loss of a lane.

On Linux a buffer is an anonymous file in memory, which does not count against `/dev/shm`. It is written and
read with ordinary file calls and never mapped, so a lack of memory is an error and cannot corrupt an array.
"""

import os
import pickle
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kneec_runtime.errors import RunError


def write_study(path: str, uid: str, contents: Any) -> None:
    """Stores anything that can be pickled. Protocol 5 writes a contiguous array straight from its memory."""
    # Overwriting, without truncating first, reuses the pages of the buffer's previous study.
    with Path(path).open("r+b") as file:
        pickle.dump((uid, contents), file, protocol=5)
        file.truncate()


def read_study(path: str, uid: str) -> Any:
    """A private copy of what `write_study` stored for this study."""
    with Path(path).open("rb") as file:
        found, contents = pickle.load(file)
    if found != uid:
        raise RunError(f"the buffer of study {uid} holds study {found}")
    return contents


@dataclass
class Buffer:
    path: str
    size: int = 0


class BufferPool:
    """Lends buffers to readers, and makes them wait while too many studies are ahead of the lanes.

    The buffers hold at most `max_bytes` and one study for each reader. A study of any size gets through.
    """

    def __init__(self, max_bytes: int, max_buffers: int) -> None:
        self.peak_bytes = 0
        self._max_bytes, self._max_buffers = max_bytes, max_buffers
        self._buffers: list[Buffer] = []
        self._free: list[Buffer] = []
        self._changed = threading.Condition()
        self._files = ExitStack()
        self._closed = False

    def acquire(self) -> Buffer:
        with self._changed:
            self._changed.wait_for(self._has_room)
            if self._free:
                return self._free.pop()
            self._buffers.append(Buffer(self._new_file()))
            return self._buffers[-1]

    def filled(self, buffer: Buffer) -> None:
        """Counts what a reader wrote."""
        with self._changed:
            buffer.size = Path(buffer.path).stat().st_size
            self.peak_bytes = max(self.peak_bytes, _total_bytes(self._buffers))
            self._shrink()

    def release(self, buffer: Buffer) -> None:
        with self._changed:
            self._free.append(buffer)
            self._shrink()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._files.close()

    def _has_room(self) -> bool:
        available = bool(self._free) or len(self._buffers) < self._max_buffers
        in_use = _total_bytes(self._buffers) - _total_bytes(self._free)
        return available and in_use < self._max_bytes and not self._closed

    def _shrink(self) -> None:
        """Gives up the pages of free buffers while the total is over the limit."""
        for buffer in self._free:
            # After `close`, the path may name another file.
            if buffer.size and not self._closed and _total_bytes(self._buffers) > self._max_bytes:
                os.truncate(buffer.path, 0)
                buffer.size = 0
        self._changed.notify_all()

    def _new_file(self) -> str:
        if not hasattr(os, "memfd_create"):
            path = Path(self._files.enter_context(tempfile.TemporaryDirectory(prefix="kneec-")), "study")
            path.touch()
            return str(path)
        descriptor = os.memfd_create("kneec-study")
        self._files.callback(os.close, descriptor)
        return str(Path("/proc/self").resolve() / "fd" / str(descriptor))


def _total_bytes(buffers: list[Buffer]) -> int:
    return sum(buffer.size for buffer in buffers)
