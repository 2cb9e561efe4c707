"""Resolves `like`, by which a family inherits from another, and records where each key was written."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kneec.base.yaml_document import Document, KeyPath
from kneec.spec.catalog_schema import FamilyEntry
from kneec_runtime.plan.families import STEP_PREFIX

# A family that sets the key on the left does not inherit those on the right, which would contradict it.
_REPLACES = {
    "model": ("encoder", "head", "features", "slot_prior", "pooling", "encoder_weights"),
    "encoder": ("model", "options", "include", "extra_files"),
    "head": ("model", "options", "include", "extra_files"),
}


@dataclass(frozen=True)
class DeclaredFamily:
    """A family's catalog entry, merged with the keys that it inherits through `like`."""

    name: str
    entry: FamilyEntry
    typed_in: Mapping[str, str]
    """For each key that is set, the name of the family in whose entry it was written."""
    relatives: Mapping[str, "DeclaredFamily"] = field(default_factory=dict, compare=False, repr=False)
    """All the families of the catalog, each after the one that it is `like`."""

    @property
    def is_step(self) -> bool:
        """Whether this is a learned step, which is declared under `inputs` but resolved like a family."""
        return self.name.startswith(STEP_PREFIX)

    @property
    def own_keys(self) -> KeyPath:
        """The key path of this family's own entry in the catalog."""
        return ("inputs", self.name.removeprefix(STEP_PREFIX)) if self.is_step else ("families", self.name)

    def keys(self, key: str) -> KeyPath:
        """Returns the key path at which this setting was written, which may be in an ancestor's entry."""
        if self.is_step:
            return (*self.own_keys, "from" if key == "input" else key)
        return ("families", self.typed_in.get(key, self.name), key)

    def owns(self, key: str) -> bool:
        """Whether this key was written in the family's own entry, and not inherited."""
        return self.typed_in.get(key) == self.name

    def own_line(self, *keys: str) -> KeyPath:
        """The place of the first of these keys that the family sets itself, or else of its name."""
        return next((self.keys(key) for key in keys if self.owns(key)), self.own_keys)


def resolve_inheritance(document: Document, entries: Mapping[str, FamilyEntry]) -> dict[str, DeclaredFamily]:
    """Merges each family with its ancestors. A family is left out if it or an ancestor has a problem."""
    names = document.names("families")
    for name, entry in entries.items():
        if entry.like is not None:
            document.known(("families", name, "like"), "family", entry.like, names)
    done: dict[str, DeclaredFamily] = {}
    for name in entries:
        chain: list[str] = []
        step: str | None = name
        while step is not None and step in entries and step not in done and step not in chain:
            if document.is_faulty("families", step):
                break
            chain.append(step)
            step = entries[step].like
        if step is not None and step in chain:
            cycle = " -> ".join([*chain[chain.index(step) :], step])
            document.report(
                ("families", step, "like"),
                f"`like` goes in a cycle: {cycle}",
                "remove `like` from one of these families, and give it all its keys",
            )
        elif step is None or step in done:
            for child in reversed(chain):
                done[child] = _merge(child, entries[child], done)
    return done


def _merge(name: str, entry: FamilyEntry, done: Mapping[str, DeclaredFamily]) -> DeclaredFamily:
    parent = done.get(entry.like or "")
    own = dict.fromkeys(entry.model_fields_set - {"like"}, name)
    if parent is None:
        return DeclaredFamily(name, entry, own, done)
    dropped = {"oof", *own}.union(*(_REPLACES.get(key, ()) for key in own if getattr(entry, key)))
    if "source" in own and entry.source != parent.entry.source:
        dropped.add("trained_on")  # weights from elsewhere were not trained on the parent's split
    inherited = {key: origin for key, origin in parent.typed_in.items() if key not in dropped}
    merged = entry.model_copy(update={key: getattr(parent.entry, key) for key in inherited})
    return DeclaredFamily(name, merged, inherited | own, done)
