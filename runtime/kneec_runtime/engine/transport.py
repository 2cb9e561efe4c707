"""Passes a study's arrays from a reader to a lane, through a buffer that both processes can open.

The main process owns the buffers and passes only their paths, so the arrays are copied just twice: in and
out. A study stays in its buffer until it has been predicted, so it survives a crash of the lane.

On Linux a buffer is an anonymous in-memory file, which does not count against `/dev/shm`. It is never
memory-mapped, so running out of memory raises an error and cannot corrupt an array.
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
    """Pickles a study's contents into a buffer. Protocol 5 writes contiguous arrays without copying them."""
    # Overwriting, without truncating first, reuses the pages of the buffer's previous study.
    with Path(path).open("r+b") as file:
        pickle.dump((uid, contents), file, protocol=5)
        file.truncate()


def read_study(path: str, uid: str) -> Any:
    """Reads back what `write_study` stored, and checks that it belongs to the expected study."""
    with Path(path).open("rb") as file:
        found, contents = pickle.load(file)
    if found != uid:
        raise RunError(f"the buffer of study {uid} holds study {found} instead")
    return contents


@dataclass
class Buffer:
    """A file that holds one study on its way from a reader to a lane."""

    path: str
    size: int = 0


class BufferPool:
    """Lends buffers to readers, and blocks them while too many studies are waiting for the lanes.

    The buffers hold at most `max_bytes` plus one study for each reader, so a study of any size can pass.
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
        """Records the size of a buffer after a reader has written to it."""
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
        """Frees the memory of unused buffers while the total is over the limit."""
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
