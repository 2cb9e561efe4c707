"""Writes the kernel's log lines, including the progress line."""

import sys
import time

PREFIX = "kneec: "


def log(text: str) -> None:
    # One write, so that the lines of several threads do not mix.
    sys.stdout.write(f"{PREFIX}{text}\n")
    sys.stdout.flush()


class ProgressLog:
    """Logs the number of finished studies and the projected run time. It never shortens a late run.

    `kneec run` parses the start of these lines, `N/M studies, `, to draw its progress bar.
    """

    def __init__(self, run_started: float, done: int, total: int, limit_minutes: float) -> None:
        self._run_started = run_started
        self._started = time.monotonic()
        self._resumed = self._done = done
        self._total = total
        self._limit = limit_minutes
        log(f"{done}/{total} studies, start-up took {self._started - run_started:.0f} s")

    def advance(self) -> None:
        self._done += 1
        now = time.monotonic()
        remaining = (now - self._started) / (self._done - self._resumed) * (self._total - self._done)
        minutes = (now - self._run_started + remaining) / 60
        clock = time.strftime("%H:%M UTC", time.gmtime(time.time() + remaining))
        late = f", over the limit of {self._limit:g} min" if minutes > self._limit else ""
        log(f"{self._done}/{self._total} studies, projected finish after {minutes:.1f} min ({clock}){late}")
