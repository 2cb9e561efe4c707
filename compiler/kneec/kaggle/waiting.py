"""The timeouts and polling intervals for requests to Kaggle."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice


@dataclass
class WaitLimits:
    """Timeouts and delays, in seconds."""

    timeout: float = 60
    """How long to wait for a connection, or for the next byte of a reply."""
    first_delay: float = 1
    longest_delay: float = 60
    attempts: int = 6
    listing_delay: float = 150
    """How long a new kernel, dataset or submission may take to appear in Kaggle's listings."""
    processing: float = 3600
    """How long to wait for an uploaded dataset to become ready."""
    outage: float = 1800
    """How long `--wait` keeps trying while Kaggle cannot be reached."""
    stall: float = 300
    """How long a run may show an empty log before it is reported as possibly stalled."""
    report_interval: float = 300
    """How often `--wait` repeats what it is waiting for."""


WAITS = WaitLimits()
_CHECKS_AFTER_REFUSAL = 3


def listing_delay_left(sent: datetime | None) -> float:
    """Returns for how many more seconds something that was sent at `sent` may still appear on Kaggle."""
    passed = (datetime.now(UTC) - sent).total_seconds() if sent else float("inf")
    return min(max(WAITS.listing_delay - passed, 0), WAITS.listing_delay)


def arrival_polls(sent: datetime | None, *, was_refused: bool) -> Iterator[int]:
    """Yields once for each check of whether a push or submission arrived.

    A refusal gets only a few checks.
    """
    return islice(polls(listing_delay_left(sent)), _CHECKS_AFTER_REFUSAL if was_refused else None)


def polls(seconds: float = float("inf")) -> Iterator[int]:
    """Yields 0, 1, 2, ... with growing sleeps in between, for the last time once `seconds` have passed."""
    deadline, delay, turn = time.monotonic() + seconds, WAITS.first_delay, 0
    while True:
        left = deadline - time.monotonic()
        yield turn
        if left <= 0:
            return
        time.sleep(min(delay, left))
        delay, turn = min(delay * 1.3, WAITS.longest_delay), turn + 1
