"""The Charge, and the rule that work which families share is paid once.

Each piece of work has a key, and families that need the same work use the same key. `plan`, `diff` and
`select` all price a set of families by passing their charges through `merge_charges`.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from operator import call
from typing import NamedTuple

from kneec.spec.profile_schema import CostBasis


class Compilation(NamedTuple):
    """A compilation that a kernel makes only if the lane time of all families that share it repays it."""

    key: Hashable
    seconds: float
    basis: CostBasis


class Charge(NamedTuple):
    """The time and memory of one piece of work. Every field after `compilation` is an amount."""

    cause: str
    """The family or decode group."""
    basis: CostBasis = "estimated"
    compilation: Compilation | None = None
    """The compilation that `lane_seconds` helps to repay."""
    setup_seconds: float = 0
    reading_seconds: float = 0
    """A study, on one reader."""
    lane_seconds: float = 0
    """A study, on one lane."""
    images: float = 0
    """The whole encoder passes that `lane_seconds` stands for, padding included."""
    members: int = 0
    weight_bytes: float = 0
    """Held by each lane throughout."""
    working_bytes: float = 0
    """Held by a lane while this family runs."""
    file_bytes: float = 0
    volume_bytes: float = 0
    frame_bytes: float = 0
    """Held by a reader while it makes the volume."""
    assumed_reading_seconds: float = 0
    assumed_lane_seconds: float = 0
    """A kernel has no profile, and chooses its number of readers by these two."""
    copy_bytes: float = 0
    """Held by each reader and each lane beside the study's buffer."""


Charges = dict[Hashable, Charge]

_FIRST_AMOUNT = Charge._fields.index("compilation") + 1
_PEAK_AMOUNTS = ("working_bytes", "file_bytes")
_COMBINE = [max if name in _PEAK_AMOUNTS else sum for name in Charge._fields[_FIRST_AMOUNT:]]


def merge_charges(families: Sequence[Charges], payers: Sequence[Charges] = ()) -> Charges:
    """Keeps one charge for each key: that of the first family that has it.

    If one of `payers` also has the key, the first such payer becomes its cause. No amount changes by this.
    """
    merged: Charges = {}
    for charges in families:
        merged |= charges  # This fixes the order of the keys, and the next loop their values.
    for charges in reversed(families):
        merged |= charges
    if payers:
        for key, paid in merge_charges(payers).items():
            if merged[key].cause != paid.cause:
                merged[key] = merged[key]._replace(cause=paid.cause)
    return merged


def bundle_charges(families: Sequence[Charges]) -> list[Charges]:
    """Adds up each family's charges wherever exactly the same families share them.

    Any subset of the result merges to the same totals as the original, from far fewer charges.
    """
    users: dict[Hashable, list[int]] = defaultdict(list)
    for index, charges in enumerate(families):
        for key in charges:
            users[key].append(index)
    numbers: dict[tuple[int, ...], int] = {}
    bundle_of = {key: numbers.setdefault(tuple(indices), len(numbers)) for key, indices in users.items()}
    bundled = []
    for charges in families:
        bundles: dict[Hashable, list[Charge]] = defaultdict(list)
        for key, charge in charges.items():
            bundles[bundle_of[key]].append(charge)
        bundled.append({key: add_charges(bundle) for key, bundle in bundles.items()})
    return bundled


def add_charges(charges: Collection[Charge]) -> Charge:
    """The total of each amount. Causes and bases are lost, and only the first compilation is kept."""
    columns = list(zip(*charges or [Charge("")], strict=True))
    compilation = next(filter(None, columns[_FIRST_AMOUNT - 1]), None)
    return Charge._make(("", "estimated", compilation, *map(call, _COMBINE, columns[_FIRST_AMOUNT:])))
