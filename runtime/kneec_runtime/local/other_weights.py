"""Finds alternative weights in a family's checkpoints, such as an EMA copy that the catalog does not use."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.container import dotted, select, states_in, unpack
from kneec_runtime.models.device import cpu_device
from kneec_runtime.models.encoders.stages import digests
from kneec_runtime.models.loading import load_members
from kneec_runtime.plan import Family, Member, Part, Plan

_MAX_SETS = 3


def other_weights(plan: Plan, family: Family, paths: Mapping[Part, Path]) -> tuple[Family, ...]:
    """Returns a copy of the family for each other set of loadable weights in its first member's file."""
    part = family.members[0].checkpoint
    with paths[part].open("rb") as file:
        keys = list(_likely_keys(unpack(file, part.file), part.key))
    # If one file holds every fold, another member's weights do not count as an alternative.
    taken = {member.checkpoint.key for member in family.members if member.checkpoint.file == part.file}
    found = {_digest(plan, family, paths): family}
    for key in (key for key in keys if key not in taken):
        with suppress(RunError):
            other = _with_key(family, key)
            if len({member.checkpoint for member in other.members}) == len(other.members):
                found.setdefault(
                    _digest(plan, other, {**paths, other.members[0].checkpoint: paths[part]}), other
                )
    return tuple(found.values())[1 : _MAX_SETS + 1]


def _likely_keys(content: object, chosen: str | None) -> Iterator[str]:
    """Yields the keys that may hold a model: large dictionaries of tensors, and common name prefixes."""
    enough = max(map(len, select(content, chosen).states.values())) / 4
    for path, state in states_in(content).items():
        prefixes = Counter(name.partition(".")[0] for name in state if "." in name)
        if path and len(state) >= enough:
            yield path
        yield from (dotted(path, prefix) for prefix, count in prefixes.items() if count >= enough)


def _with_key(family: Family, key: str) -> Family:
    first, steps = family.members[0], key.split(".")

    def rekeyed(member: Member) -> Member:
        # If the members' keys differ, as in `folds.3.model`, each keeps its own fold number.
        own = dict(zip(*((m.checkpoint.key or "").split(".") for m in (first, member)), strict=False))
        checkpoint = member.checkpoint.model_copy(update={"key": ".".join(own.get(s, s) for s in steps)})
        return member.model_copy(update={"checkpoint": checkpoint, "stages": ()})

    ignore = tuple(prefix for prefix in family.ignore if prefix.rstrip(".") not in steps)
    return family.model_copy(update={"members": tuple(map(rekeyed, family.members)), "ignore": ignore})


def _digest(plan: Plan, family: Family, paths: Mapping[Part, Path]) -> str:
    (loaded,) = load_members(
        plan, [family.model_copy(update={"members": family.members[:1]})], paths, cpu_device()
    )
    return next(digests([loaded.model], ""))
