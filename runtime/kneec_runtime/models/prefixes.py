"""Compares the beginnings of two sequences."""

from collections.abc import Sequence


def common_length(one: Sequence[object], other: Sequence[object]) -> int:
    """Returns the length of the longest common prefix of two sequences."""
    return [*(a == b for a, b in zip(one, other, strict=False)), False].index(False)
