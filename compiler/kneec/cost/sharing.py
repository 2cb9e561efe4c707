"""Defines Charge, and merges charges so that work which several families share is paid for once.

Each piece of work has a key, and families that need the same work use the same key. `plan`, `diff` and
`select` all price a set of families by passing their charges through `merge_charges`.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from operator import call
from typing import NamedTuple

from kneec.spec.profile_schema import CostBasis


class Compilation(NamedTuple):
    """The time that it takes to compile an encoder.

    The kernel spends this time only if the run is long enough to gain from it.
    """

    key: Hashable
    seconds: float
    basis: CostBasis


class Charge(NamedTuple):
    """The time and memory of one piece of work. Every field after `compilation` is an amount."""

    cause: str
    """The family or decode group that needs the work."""
    basis: CostBasis = "estimated"
    compilation: Compilation | None = None
    """The compilation that would speed up `lane_seconds`."""
    setup_seconds: float = 0
    reading_seconds: float = 0
    """The time that one reader spends on one study."""
    lane_seconds: float = 0
    """The time that one lane spends on one study."""
    images: float = 0
    """The number of whole encoder passes in `lane_seconds`, including batch padding."""
    members: int = 0
    weight_bytes: float = 0
    """Memory that each lane holds for the whole run."""
    working_bytes: float = 0
    """Memory that a lane needs only while this family runs."""
    file_bytes: float = 0
    volume_bytes: float = 0
    frame_bytes: float = 0
    """Memory that a reader needs for decoded DICOM frames while it makes the volume."""
    assumed_reading_seconds: float = 0
    assumed_lane_seconds: float = 0
    """The kernel has no profile, so it chooses its number of readers from these two rough figures."""
    copy_bytes: float = 0
    """Memory for the copies of a study's input that each reader and each lane makes."""


Charges = dict[Hashable, Charge]

_FIRST_AMOUNT = Charge._fields.index("compilation") + 1
_PEAK_AMOUNTS = ("working_bytes", "file_bytes")
_COMBINE = [max if name in _PEAK_AMOUNTS else sum for name in Charge._fields[_FIRST_AMOUNT:]]


def merge_charges(families: Sequence[Charges], payers: Sequence[Charges] = ()) -> Charges:
    """Merges several families' charges, keeping the first charge for each key.

    If one of `payers` also has the key, the first such payer becomes the charge's cause. That changes no
    amount.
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
    """Combines the charges that exactly the same families share into one, to make merging faster.

    Any subset of the returned families merges to the same totals as it did before.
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
    """Adds charges into one. The result has no cause or basis, and keeps only the first compilation."""
    columns = list(zip(*charges or [Charge("")], strict=True))
    compilation = next(filter(None, columns[_FIRST_AMOUNT - 1]), None)
    return Charge._make(("", "estimated", compilation, *map(call, _COMBINE, columns[_FIRST_AMOUNT:])))
