"""Sends heartbeats from inside a worker process, so that a slow worker is not mistaken for a hung one."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

SAMPLES_PER_TIMEOUT = 30
BUSY_TIMEOUTS = 5
"""The number of timeouts for which CPU use alone counts as progress, since a stuck loop uses CPU too."""
_MIN_CPU_SHARE = 0.005
"""A process that uses less than this fraction of a core counts as idle."""


def report_progress(beat: Callable[[], None], timeout: float) -> NoReturn:
    """Calls `beat` periodically, as long as the main thread's call stack changes or the process uses CPU."""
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
    """Returns the function that the main thread is running, and the lines of its callers."""
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    (innermost, _), *callers = traceback.walk_stack(frame)
    return [innermost.f_code, *((caller.f_code, line) for caller, line in callers)]


def _cpu_of_other_threads() -> float:
    return time.process_time() - time.thread_time()
