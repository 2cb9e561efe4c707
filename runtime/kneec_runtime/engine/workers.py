"""A worker process that is replaced when it dies.

Workers are spawned, never forked, and talk through pipes: shared memory can fill up without an error.
"""

import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from kneec_runtime.engine.log import log
from kneec_runtime.errors import RunError

ATTEMPTS = 3
_POLL_SECONDS = 1


class WorkerLost(RunError):
    """The worker died, or raised something unforeseen."""


class _Reply(NamedTuple):
    value: Any = None
    error: RunError | None = None


class Worker:
    """Calls the methods of an object that lives in another process.

    `service` names its class as `module:Class`, so that only the worker imports what that needs.
    """

    def __init__(
        self, name: str, service: str, arguments: tuple[Any, ...], threads: int, patience: float | None = None
    ) -> None:
        self.name = name
        self.restarts = 0
        self._launch = (service, arguments, threads)
        self._patience = patience
        self._running: tuple[BaseProcess, Connection] | None = None
        self._stopped = False
        self._lock = threading.Lock()

    def call(self, method: str, *arguments: Any) -> Any:
        """Redoes the call in a new process if it has to; raises WorkerLost after `ATTEMPTS` tries."""
        for _ in range(ATTEMPTS - 1):
            with suppress(WorkerLost):
                return self._attempt(method, arguments)
        return self._attempt(method, arguments)

    def stop(self) -> None:
        """Kills it, which also skips the exit handlers of its libraries."""
        with self._lock:
            self._stopped = True
            running = self._running
        if running:
            running[0].kill()
            running[0].join()

    def _attempt(self, method: str, arguments: tuple[Any, ...]) -> Any:
        process, pipe = self._start()
        try:
            pipe.send((method, arguments))
            reply = self._receive(process, pipe)
        except (EOFError, OSError):
            process.join(_POLL_SECONDS)
            reply = _Reply(error=WorkerLost(f"its process ended with status {process.exitcode}"))
        if reply.error is None:
            return reply.value
        if not isinstance(reply.error, WorkerLost) or self._stopped:
            raise reply.error
        process.kill()
        process.join()
        pipe.close()
        self._running = None
        self.restarts += 1
        log(f"{self.name} was lost: {reply.error}")
        raise WorkerLost(f"{self.name} was lost {ATTEMPTS} times over: {reply.error}")

    def _receive(self, process: BaseProcess, pipe: Connection) -> _Reply:
        waited = 0
        while not pipe.poll(_POLL_SECONDS):
            waited += _POLL_SECONDS
            if not process.is_alive():
                raise EOFError
            if self._patience and waited > self._patience:
                return _Reply(error=WorkerLost(f"it gave no answer in {self._patience:g} s"))
        reply: _Reply = pipe.recv()
        return reply

    def _start(self) -> tuple[BaseProcess, Connection]:
        with self._lock:
            if self._stopped:
                raise RunError(f"{self.name} was stopped")
            if self._running is None:
                context = multiprocessing.get_context("spawn")
                ours, theirs = context.Pipe()
                # The launch goes by pipe: as an argument, a large plan would hang `start` on a dead child.
                process = context.Process(target=_serve, args=(theirs,), name=self.name)
                process.start()
                theirs.close()
                self._running = process, ours
                with suppress(OSError):
                    ours.send(self._launch)
            return self._running


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    name, arguments, threads = pipe.recv()
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)
    service = None

    def perform(method: str, values: tuple[Any, ...]) -> Any:
        nonlocal service
        service = service or pkgutil.resolve_name(name)(*arguments)
        return getattr(service, method)(*values)

    with suppress(EOFError, OSError):
        while True:
            pipe.send(_reply(perform, pipe.recv()))
    os._exit(0)


def _reply(perform: Callable[..., Any], request: tuple[str, tuple[Any, ...]]) -> _Reply:
    try:
        return _Reply(perform(*request))
    except RunError as error:
        return _Reply(error=RunError(str(error)))
    except Exception:
        return _Reply(error=WorkerLost(traceback.format_exc().strip()))
    finally:
        sys.stdout.flush()


def _follow_parent() -> None:
    """An orphaned lane would hold its GPU until the end of its study."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
