"""Manages a worker process, and restarts it if it dies, stops or hangs. It is spawned, never forked."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kneec_runtime.engine.log import log
from kneec_runtime.engine.worker_process import (
    WorkerConfig,
    WorkerLostError,
    WorkerReply,
    kill_process_group,
    serve,
)
from kneec_runtime.errors import RunError

ATTEMPTS = 3
STOPPED_SECONDS = 10.0
"""How long a worker may stay stopped by a signal before it is restarted. A profiler's stops are shorter."""
POLL_SECONDS = 1.0
_EXIT_SECONDS = 10

# Libraries read these when a process starts, so workers must inherit them. A user's own values win.
_WORKER_ENVIRONMENT = {
    # Idle OpenMP threads sleep instead of spinning on the cores that the readers need.
    "OMP_WAIT_POLICY": "PASSIVE",
    # glibc reuses the memory of the previous study, instead of returning it and faulting it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "MALLOC_ARENA_MAX": "1",
}


class Worker:
    """Calls the methods of a service that lives in another process."""

    def __init__(
        self, name: str, launch: WorkerConfig, on_restart: Callable[[Any], None] | None = None
    ) -> None:
        """`on_restart` gets the `ready()` result of each restarted process, and may raise to reject it."""
        self.name = name
        self._on_restart = on_restart
        self.restarts = 0
        self._launch = launch
        self._process: _Process | None = None
        self._stopped = False
        self._lock = threading.Lock()

    def start(self) -> Any:
        """Starts the process and returns its service's `ready()` result.

        Raises RunError if it cannot start.
        """
        for _ in range(ATTEMPTS):
            with self._lock:
                if self._stopped:
                    raise RunError(f"{self.name} was stopped")
                process = self._process = _Process(self.name, self._launch.timeout)
            try:
                return process.request(self._launch)
            except WorkerLostError as error:
                cause = self._discard(process, error)
            except RunError as error:
                # A plain RunError, because CallFailedError would fail only the study that triggered the
                # restart.
                raise RunError(str(error)) from None
        raise RunError(f"{self.name} was lost {ATTEMPTS} times during start-up: {cause}")

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method, restarting the process if needed. Raises WorkerLostError after `ATTEMPTS` tries."""
        for _ in range(ATTEMPTS):
            if self._process is None:
                ready = self.start()
                if self._on_restart:
                    self._on_restart(ready)
            assert self._process
            try:
                return self._process.request((method, arguments))
            except WorkerLostError as error:
                cause = self._discard(self._process, error)
        raise WorkerLostError(f"{self.name} was lost {ATTEMPTS} times in a row: {cause}")

    def stop(self) -> None:
        """Kills the process, which also skips the slow exit handlers of its libraries."""
        with self._lock:
            self._stopped = True
            process = self._process
        if process:
            process.kill()

    def _discard(self, process: "_Process", error: WorkerLostError) -> str:
        if self._stopped:
            raise RunError(f"{self.name} was stopped")
        process.kill()
        process.pipe.close()
        self._process = None
        self.restarts += 1
        log(f"{self.name} was lost: {error}")
        return str(error)


class _Process:
    """One worker process and its watchdog thread, which kills it if a request blocks for too long."""

    def __init__(self, name: str, timeout: float) -> None:
        for variable, value in _WORKER_ENVIRONMENT.items():
            os.environ.setdefault(variable, value)
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        # The config is sent by pipe, because a large argument would hang `start` if the child died.
        self._process = context.Process(target=serve, args=(theirs,), name=name)
        self._process.start()
        theirs.close()
        self._waiting = False
        self._silent_seconds = 0.0
        self._why_killed: str | None = None
        self._killed = threading.Event()
        threading.Thread(target=self._watch, args=(timeout,), daemon=True).start()

    def request(self, message: object) -> Any:
        self._silent_seconds, self._waiting = 0, True
        try:
            self.pipe.send(message)
            while (reply := self._receive()) is None:  # None is a heartbeat.
                self._silent_seconds = 0
        except (EOFError, OSError):
            self._process.join(POLL_SECONDS)
            ended = f"its process ended with status {self._process.exitcode}"
            raise WorkerLostError(self._why_killed or ended) from None
        finally:
            self._waiting = False
        if reply.error:
            raise reply.error
        return reply.value

    def kill(self) -> None:
        self._killed.set()
        self._process.kill()
        assert self._process.pid
        kill_process_group(self._process.pid)
        # A process that is stuck in a driver or on a mount may never end.
        self._process.join(_EXIT_SECONDS)

    def _receive(self) -> WorkerReply | None:
        # The pipe stays open after the worker's death if a plug-in forked.
        while not self.pipe.poll(POLL_SECONDS):
            if self._killed.is_set() or not self._process.is_alive():
                raise EOFError
        reply: WorkerReply | None = self.pipe.recv()
        return reply

    def _watch(self, timeout: float) -> None:
        # Count polls instead of reading a clock, so that suspending the whole run does not time out a worker.
        stopped_seconds = 0.0
        while not self._killed.wait(POLL_SECONDS):
            if not self._waiting:
                continue
            self._silent_seconds += POLL_SECONDS
            stopped_seconds = stopped_seconds + POLL_SECONDS if self._is_stopped() else 0
            if stopped_seconds >= STOPPED_SECONDS:
                self._why_killed = "its process was stopped by a signal"
            elif self._silent_seconds > timeout:
                self._why_killed = f"it showed no progress for {timeout:g} s"
            if self._why_killed:
                self.kill()

    def _is_stopped(self) -> bool:
        """Whether a signal has stopped the process. Without `os.waitid`, only the timeout detects that."""
        if hasattr(os, "waitid") and self._process.pid:
            with suppress(ChildProcessError):
                return bool(os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
        return False
