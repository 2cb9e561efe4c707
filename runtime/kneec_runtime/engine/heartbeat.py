"""Tells a slow worker from a hung one, from inside its process."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

SAMPLES_PER_TIMEOUT = 30
BUSY_TIMEOUTS = 5
"""For how many timeouts CPU time alone counts as progress. One long operation uses it, but so does a spin."""
_MIN_CPU_SHARE = 0.005
"""Below this share of a core, a process is idle."""


def report_progress(beat: Callable[[], None], timeout: float) -> NoReturn:
    """Calls `beat` whenever the main thread has moved on to another call, or the process is computing."""
    interval = timeout / SAMPLES_PER_TIMEOUT
    calls, cpu, samples_in_place = _call_stack(), _cpu_of_other_threads(), 0
    while True:
        time.sleep(interval)
        previous_calls, previous_cpu = calls, cpu
        calls, cpu = _call_stack(), _cpu_of_other_threads()
        samples_in_place = samples_in_place + 1 if calls == previous_calls else 0
        computing = cpu - previous_cpu > _MIN_CPU_SHARE * interval
        if not samples_in_place or (computing and samples_in_place < BUSY_TIMEOUTS * SAMPLES_PER_TIMEOUT):
            beat()


def _call_stack() -> list[object]:
    """The main thread's running function, and the lines that called it."""
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    (innermost, _), *callers = traceback.walk_stack(frame)
    return [innermost.f_code, *((caller.f_code, line) for caller, line in callers)]


def _cpu_of_other_threads() -> float:
    return time.process_time() - time.thread_time()
