"""Finds where a catalog no longer agrees with what its lock recorded of the same weights."""

from kneec.base.errors import Problem
from kneec.base.files import DISK
from kneec.base.portable import command_line
from kneec.spec.calculation import current_sha256
from kneec.spec.catalog import Catalog
from kneec.spec.lock_schema import (
    geometry_changes,
    geometry_of,
    part_name,
)
from kneec_runtime.plan import Family


def geometry_problem(catalog: Catalog, name: str, changes: str) -> Problem:
    """Returns the problem for weights that were locked with a different input geometry."""
    accept = command_line("kneec", "lock", "--accept-geometry", name, DISK.label(catalog.path))
    return Problem(
        f"{name}'s weights were locked with another input geometry: {changes}",
        catalog.document.place(catalog.declaration(name).own_line("input", "resolution")),
        f"undo the edit or, if the weights were trained with the new settings, run `{accept}`",
    )


def lock_conflict(catalog: Catalog, name: str) -> Problem | None:
    """Returns a problem if the family's input or model has changed since its weights were locked."""
    family, locked = catalog.model(name), catalog.lock.families.get(name)
    if locked is None or not any(member.checkpoint.sha256 for member in family.members):
        return None
    group = catalog.groups[family.group]
    for step in filter(None, (link.step for link in group.chain)):
        if not all(part.sha256 for part in step.parts(step.members[0])):
            place = catalog.document.place(catalog.declaration(step.name).keys("checkpoints"))
            return Problem(
                f"{name} is locked, but its learned step {step.name} is not", place, "run `kneec lock`"
            )
    geometry = geometry_of(group.input, family.resolution)
    if changes := geometry_changes(locked.geometry, geometry):
        return geometry_problem(catalog, name, changes)
    pinned = {part_name(m.checkpoint) for m in family.members if m.checkpoint.sha256}
    has_new_key = locked.stages and not pinned <= locked.stages.keys()
    if has_new_key or not locked.has_model_of(family):
        place, changed = (
            catalog.document.place(catalog.declaration(name).own_keys),
            "`key`" if has_new_key else "model",
        )
        help = "run `kneec lock` to prove that its checkpoints still load"
        return Problem(f"{name}'s {changed} has changed since it was locked", place, help)
    return None


def retired_geometry_problem(catalog: Catalog, family: Family) -> Problem | None:
    """For unpinned weights that the lock remembers, as those of a family that was commented out once."""
    geometry = geometry_of(catalog.groups[family.group].input, family.resolution)
    unpinned = [member.checkpoint for member in family.members if not member.checkpoint.sha256]
    for old in catalog.lock.retired:
        # Only a file that still has its old name is hashed, since building must stay quick.
        known = (part for part in unpinned if part_name(part) in old.stages)
        changes = geometry_changes(old.geometry, geometry)
        if changes and any(
            current_sha256(catalog, part) == old.checkpoints[part.file].sha256 for part in known
        ):
            return geometry_problem(catalog, family.name, changes)
    return None
