"""Refuses to lock known weights with a different input geometry or split, and finds duplicated weights."""

from collections.abc import Callable, Collection

from kneec.base.errors import CheckError, Problem
from kneec.oof.lock_records import provenance_of, split_digest
from kneec.spec.calculation import repeated_members
from kneec.spec.catalog import Catalog
from kneec.spec.lock_conflicts import geometry_problem
from kneec.spec.lock_schema import LockedFamily, geometry_changes
from kneec_runtime.plan import Family, Part


class WeightGuards:
    """Compares a family's new lock entry with every earlier entry that had any of the same weights."""

    def __init__(
        self, catalog: Catalog, accept_geometry: Collection[str], accept_split: Collection[str]
    ) -> None:
        self._catalog, self._provenance = catalog, provenance_of(catalog)
        self._accept_geometry, self.accept_split = accept_geometry, accept_split
        self._locked = [(entry, entry.weight_identifiers()) for entry in catalog.lock.entries]

    def checked(self, name: str, entry: LockedFamily) -> LockedFamily:
        """Returns the entry with its split set.

        Raises CheckError if its weights had another geometry or split.
        """
        catalog, weights = self._catalog, entry.weight_identifiers()
        earlier = [(old, shared) for old, theirs in self._locked if (shared := weights & theirs)]
        other = _conflict(earlier, lambda old: not geometry_changes(old.geometry, entry.geometry))
        if other and name not in self._accept_geometry:
            raise CheckError(
                geometry_problem(catalog, name, geometry_changes(other.geometry, entry.geometry))
            )
        earlier = [(old, shared) for old, shared in earlier if old.split]
        if (split := split_digest(catalog, self._provenance, name)) is None:
            # Taking `trained_on` out for one lock must not erase the record.
            return entry.model_copy(update={"split": earlier[-1][0].split if earlier else None})
        if _conflict(earlier, lambda old: old.split == split) and name not in self.accept_split:
            raise CheckError(self._provenance.redrawn_split(name, str(catalog.entry(name).trained_on)))
        return entry.model_copy(update={"split": split})


def copied_weights(catalog: Catalog, new: Collection[str]) -> dict[str, Problem]:
    """Returns a problem for each locked family that has a copy of another member's weights.

    If the copies are in two families, the problem is reported for the one that is in `new`.
    """
    distinct: dict[tuple[Part, ...], Family] = {}
    for name in sorted(catalog.lock.families.keys() & catalog.families, key=lambda name: (name in new, name)):
        # A family that names the same files as another is only an alias. It is an error only if one spec uses
        # both.
        family = catalog.families[name]
        distinct.setdefault(tuple(member.checkpoint for member in family.members), family)
    return repeated_members(catalog, distinct.values())


def _conflict(
    earlier: list[tuple[LockedFamily, set[str]]], agrees: Callable[[LockedFamily], bool]
) -> LockedFamily | None:
    """Returns an earlier entry that disagrees, unless another entry for the same weights agrees."""
    accepted = {weights for old, shared in earlier if agrees(old) for weights in shared}
    return next((old for old, shared in earlier if shared - accepted), None)
