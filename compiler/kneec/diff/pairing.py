"""Matches the items of an old list with those of a new one."""

from collections.abc import Callable, Iterable


def pair_up[Item](
    old: Iterable[Item], new: Iterable[Item], *tests: Callable[[Item, Item], object]
) -> tuple[list[tuple[Item, Item]], list[Item], list[Item]]:
    """Pairs old and new items by trying each test in turn.

    Returns the pairs, the removed and the added items.
    """
    pairs, removed, added = [], list(old), list(new)
    for test in tests:
        unpaired = []
        for before in removed:
            index = next((index for index, after in enumerate(added) if test(before, after)), None)
            if index is None:
                unpaired.append(before)
            else:
                pairs.append((before, added.pop(index)))
        removed = unpaired
    return pairs, removed, added
