"""The window counts at which a selection may run each family."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kneec.spec.calculation import repeated_members
from kneec.spec.catalog import Catalog
from kneec.spec.windows import with_windows
from kneec_runtime.plan.routes import padded_images

LARGE_POOL = 40
"""From this many families on, minutes can be moved in small steps even if each family's counts are coarse."""
_RATIO, _LARGE_POOL_RATIO = 1.25, 1.6
"""The ratio between neighbouring window counts. Closer counts differ mostly by noise."""


class Variant(NamedTuple):
    """A family at one window count."""

    name: str
    windows: int


def tried_counts(catalog: Catalog, name: str, stored: Sequence[int], ratio: float = _RATIO) -> list[int]:
    """Returns the window counts to try: the family's own, and a geometric series from the most down to one.

    A GPU pads the last batch, so each count is first raised to the largest that encodes no more images.
    """
    family = catalog.families[name]
    settings, cuda = catalog.groups[family.group].input, catalog.kaggle_profile.device == "cuda"
    images = {count: padded_images(with_windows(family, count), settings, cuda=cuda) for count in stored}
    counts, target = {family.windows}, float(max(stored))
    while target > 0.5:
        nearest = min(stored, key=lambda count: abs(count - target))
        counts.add(max(count for count in stored if images[count] <= images[nearest]))
        target /= ratio
    return sorted(counts)


def list_variants(
    catalog: Catalog, names: Sequence[str], stored: Mapping[str, Sequence[int]]
) -> list[Variant]:
    """Returns each family at its catalog count, followed by the other counts of the families in `stored`."""
    own = [Variant(name, catalog.families[name].windows) for name in names]
    if not stored:
        return own
    # Two families that differ only in their windows must not meet at one count, which no spec allows.
    at_one = (
        with_windows(catalog.families[name], 1) for name in sorted(names, key=lambda n: n not in stored)
    )
    twins = [catalog.families[name] for name in repeated_members(catalog, at_one)]
    taken = {(twin.group, twin.windows) for twin in twins}
    ratio = _RATIO if len(stored) < LARGE_POOL else _LARGE_POOL_RATIO
    others = [
        Variant(family.name, count)
        for family in map(catalog.families.__getitem__, stored)
        if family not in twins
        for count in tried_counts(catalog, family.name, stored[family.name], ratio)
        if count != family.windows and (family.group, count) not in taken
    ]
    return [*own, *others]
