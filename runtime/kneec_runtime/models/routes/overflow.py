"""Distinguishes rare fp16 overflows, which are cheap to redo in fp32, from frequent ones."""

from collections import deque

_RECENT_STUDIES = 8
_RECURRING_SHARE = 0.25
"""If this fraction of recent batches overflows, redoing them costs about as much as always using fp32."""


class OverflowHistory:
    """Counts the batches that overflowed fp16 in the most recent studies."""

    def __init__(self) -> None:
        self._studies: deque[tuple[int, int]] = deque(maxlen=_RECENT_STUDIES)

    def add_study(self, overflowed: int, batches: int) -> None:
        self._studies.append((overflowed, batches))

    @property
    def recurs(self) -> bool:
        """Whether overflows are frequent enough to switch to fp32. A single unusual study is never enough."""
        overflowed = [count for count, _ in self._studies if count]
        batches = sum(count for _, count in self._studies)
        return len(overflowed) > 1 and sum(overflowed) >= _RECURRING_SHARE * batches
