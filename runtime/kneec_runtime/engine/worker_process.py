"""The main loop of a worker process, which builds a service object and answers calls to its methods."""

import gc
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from kneec_runtime.engine.heartbeat import report_progress
from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.plugins import user_traceback

# A restart may fix these errors, which include CUDA faults (RuntimeError). Any other would just recur.
_TRANSIENT_ERRORS = (OSError, MemoryError, RuntimeError)
_NEVER_TRANSIENT = (NotImplementedError, RecursionError)


class WorkerLostError(RunError):
    """A worker died, stopped, hung, or met an error that restarting it may fix."""


class CallFailedError(RunError):
    """A call raised an error that a retry would repeat. The message includes the traceback."""


class WorkerConfig(NamedTuple):
    """The service that a worker process runs, with its arguments, thread count and timeout."""

    service: str
    """The service's class as `module:Class`, so that only the worker process has to import it."""
    arguments: tuple[Any, ...]
    threads: int
    timeout: float
    """The seconds without a reply or a heartbeat after which the worker counts as hung."""
    heartbeats: bool = False
    """Whether a call may exceed the timeout, as long as it keeps making progress."""


class WorkerReply(NamedTuple):
    """The value that a worker's call returned, or the error that it raised."""

    value: Any = None
    error: RunError | None = None


def serve(pipe: Connection) -> None:
    """Receives a `WorkerConfig`, starts its service, and then answers calls until the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A plug-in's own pools start as they do in its script. They would otherwise inherit "spawn".
    multiprocessing.set_start_method(None, force=True)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)  # Its own group lets `kill_process_group` find whatever it starts.
    threading.Thread(target=_follow_parent, daemon=True).start()
    sending, busy = threading.Lock(), threading.Event()
    service: Any = None

    def start() -> Any:
        nonlocal service
        service = _import_service(launch.service)(*launch.arguments)
        return service.ready()

    def answer(work: Callable[..., Any], *arguments: Any) -> None:
        busy.set()
        reply = _reply(work, arguments)
        with sending:
            busy.clear()
            pipe.send(reply)

    def beat() -> None:
        with sending, suppress(OSError):
            if busy.is_set():
                pipe.send(None)

    with suppress(EOFError, OSError):
        launch: WorkerConfig = pipe.recv()
        for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ[variable] = str(launch.threads)
        if launch.heartbeats:
            threading.Thread(target=report_progress, args=(beat, launch.timeout), daemon=True).start()
        answer(start)
        while True:
            method, arguments = pipe.recv()
            answer(getattr(service, method), *arguments)
    _exit_with_children()


def kill_process_group(worker_pid: int) -> None:
    """Kills a worker and whatever it started, such as a C compiler, even if the worker has already died."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker_pid, signal.SIGKILL)


def _exit_with_children() -> None:
    kill_process_group(os.getpid())
    os._exit(1)


def _import_service(name: str) -> Any:
    """Imports a service with garbage collection paused.

    Collection would be wasted, because torch and timm create many permanent objects.
    """
    gc.disable()
    try:
        return pkgutil.resolve_name(name)
    finally:
        gc.freeze()
        gc.enable()


def _reply(work: Callable[..., Any], arguments: tuple[Any, ...]) -> WorkerReply:
    try:
        return WorkerReply(work(*arguments))
    except PluginError as error:
        return WorkerReply(error=CallFailedError(_with_traceback(str(error), error.__cause__)))
    except RunError as error:
        return WorkerReply(error=RunError(str(error)))
    except BaseException as error:  # A plug-in may call sys.exit.
        transient = isinstance(error, _TRANSIENT_ERRORS) and not isinstance(error, _NEVER_TRANSIENT)
        return WorkerReply(
            error=(WorkerLostError if transient else CallFailedError)(_with_traceback(repr(error), error))
        )
    finally:
        sys.stdout.flush()


def _with_traceback(summary: str, error: BaseException | None) -> str:
    return f"{summary}\n{user_traceback(error)}" if error else summary


def _follow_parent() -> None:
    """Exits when the parent process dies, so that an orphaned lane does not keep holding its GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        _exit_with_children()
