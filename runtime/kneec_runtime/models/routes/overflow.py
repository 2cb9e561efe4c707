"""Tells a rare fp16 overflow, which is cheapest to redo, from one that recurs."""

from collections import deque

_RECENT_STUDIES = 8
_RECURRING_SHARE = 0.25
"""The share of recent batches from which running them twice costs nearly as much as fp32 throughout."""


class OverflowHistory:
    def __init__(self) -> None:
        self._studies: deque[tuple[int, int]] = deque(maxlen=_RECENT_STUDIES)

    def add_study(self, overflowed: int, batches: int) -> None:
        self._studies.append((overflowed, batches))

    @property
    def recurs(self) -> bool:
        """One odd study is not enough, however many of its batches overflow."""
        overflowed = [count for count, _ in self._studies if count]
        batches = sum(count for _, count in self._studies)
        return len(overflowed) > 1 and sum(overflowed) >= _RECURRING_SHARE * batches
