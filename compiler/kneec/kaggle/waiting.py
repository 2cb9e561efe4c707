"""How long kneec waits for Kaggle."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice


@dataclass
class WaitLimits:
    """Timeouts and delays, in seconds."""

    timeout: float = 60
    """For a connection, and for each next byte."""
    first_delay: float = 1
    longest_delay: float = 60
    attempts: int = 6
    listing_delay: float = 150
    """How long something that Kaggle took may stay out of its listings."""
    processing: float = 3600
    """For a dataset to become ready."""
    outage: float = 1800
    """How long `--wait` outlasts a lost connection."""
    stall: float = 300
    """How long a run may show an empty log before it is reported as possibly stalled."""
    report_interval: float = 300
    """How often `--wait` repeats what it is waiting for."""


WAITS = WaitLimits()
_CHECKS_AFTER_REFUSAL = 3


def listing_delay_left(sent: datetime | None) -> float:
    """For how much longer something that was sent at that time may still turn up."""
    passed = (datetime.now(UTC) - sent).total_seconds() if sent else float("inf")
    return min(max(WAITS.listing_delay - passed, 0), WAITS.listing_delay)


def arrival_polls(sent: datetime | None, *, was_refused: bool) -> Iterator[int]:
    """The times at which to look for a push or submission. There are only a few after a refusal."""
    return islice(polls(listing_delay_left(sent)), _CHECKS_AFTER_REFUSAL if was_refused else None)


def polls(seconds: float = float("inf")) -> Iterator[int]:
    """Counts from 0, at once and then at growing intervals, with a last turn when `seconds` are over."""
    deadline, delay, turn = time.monotonic() + seconds, WAITS.first_delay, 0
    while True:
        left = deadline - time.monotonic()
        yield turn
        if left <= 0:
            return
        time.sleep(min(delay, left))
        delay, turn = min(delay * 1.3, WAITS.longest_delay), turn + 1
