"""Runs `torch.compile` with a time limit, so that a compiler that hangs or crashes cannot fail the run."""

import faulthandler
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kneec_runtime.models.device import is_out_of_memory
from kneec_runtime.plan.routes import EXPECTED_COMPILE_SPEEDUP

PINNED_TIME_LIMIT_SECONDS = 1800
"""The time limit for compiling a pinned encoder. It is long, because a CPU takes minutes to build C++."""
_MIN_TIME_LIMIT_SECONDS, _MAX_TIME_LIMIT_SECONDS = 300, 900
# Two lanes and their readers share two cores, so a pool of compiler processes would only add its own imports.
INDUCTOR_OPTIONS: dict[str, Any] = {"compile_threads": 1}

_STARTED, _TRYING, _PASSED = "started", "trying", "passed"
_in_trial = ContextVar("in_trial", default=False)


class CompiledRouteError(Exception):
    """Compiled code failed, or would have had to be compiled again after start-up."""


def call_compiled(function: Callable[[Tensor], Any], images: Tensor) -> Any:
    """Calls `function` through `torch.compile`.

    New code may be compiled only inside `TorchCompiler.trial`.
    """
    try:
        with torch.compiler.set_stance("default" if _in_trial.get() else "fail_on_recompile"):
            return _compiled_call()(function, images)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise CompiledRouteError(first_line(error)) from error


def time_limit(eager_seconds: float) -> float:
    """Returns the time allowed for compiling an encoder that would take `eager_seconds` on this lane.

    Stopping a slow but healthy compilation loses its whole gain, so it may use up to half of that gain.
    """
    half_of_gain = eager_seconds * (1 - 1 / EXPECTED_COMPILE_SPEEDUP) / 2
    return min(max(half_of_gain, _MIN_TIME_LIMIT_SECONDS), _MAX_TIME_LIMIT_SECONDS)


def first_line(error: Exception) -> str:
    # When a backend fails, torch's first line names only the backend, and the cause is in this attribute.
    error = getattr(error, "inner_exception", error)
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def _call(function: Callable[[Tensor], Any], images: Tensor) -> Any:
    return function(images)


@cache
def _compiled_call() -> Callable[[Callable[[Tensor], Any], Tensor], Any]:
    """Returns one compiled caller. Weights are graph inputs, so modules of the same shape share a graph."""
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1024
    return torch.compile(_call, dynamic=False, fullgraph=True, options=INDUCTOR_OPTIONS)


class TorchCompiler:
    """Limits and records one lane's attempts to use `torch.compile`.

    An attempt that exceeds its time limit ends the process, since nothing else can stop native code. The lane
    is then restarted, and the `history` file tells the new process what not to compile. Without that file,
    there is no time limit.
    """

    def __init__(self, history: Path | None = None) -> None:
        self.seconds = 0.0
        """The total time spent on attempts to compile."""
        self._history = history
        lines = history.read_text(encoding="utf-8").splitlines() if history and history.exists() else []
        self._lost_lanes = lines.count(_STARTED)
        events = [line.split(" ", 1) for line in lines if line != _STARTED]
        self._passed = {name: event == _PASSED for event, name in events}
        self._record(_STARTED)

    def refusal(self, name: str) -> str | None:
        """Returns the reason why `name` must not be compiled in this process, or None if it may be.

        A lane gets three attempts to start, and the third must never depend on compiled code.
        """
        if self._lost_lanes > 1 and self._passed:
            return "the lane was lost twice after it had used the compiler"
        if not all(self._passed.values()) and not self._passed.get(name):
            return "the compiler crashed, failed or took too long before the lane was replaced"
        return None

    @contextmanager
    def trial(self, name: str, limit_seconds: float = PINNED_TIME_LIMIT_SECONDS) -> Iterator[None]:
        """Allows compiling within the context, under a time limit, and records whether it succeeded."""
        self._record(f"{_TRYING} {name}")
        start, token = time.perf_counter(), _in_trial.set(True)
        if self._history:
            faulthandler.dump_traceback_later(limit_seconds, exit=True)
        try:
            yield
        finally:
            if self._history:
                faulthandler.cancel_dump_traceback_later()
            _in_trial.reset(token)
            self.seconds += time.perf_counter() - start
        self._record(f"{_PASSED} {name}")

    def _record(self, line: str) -> None:
        if self._history:
            with self._history.open("a", encoding="utf-8") as file:
                file.write(f"{line}\n")
