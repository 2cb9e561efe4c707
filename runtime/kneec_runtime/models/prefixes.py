"""How far two sequences agree."""

from collections.abc import Sequence


def common_length(one: Sequence[object], other: Sequence[object]) -> int:
    return [*(a == b for a, b in zip(one, other, strict=False)), False].index(False)
