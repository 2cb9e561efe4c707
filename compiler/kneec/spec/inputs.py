"""Turns a catalog's inputs into the Plan's groups, with the learned steps that make some of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from kneec.base.yaml_document import Document
from kneec.spec.catalog_schema import CatalogFile, FamilyEntry
from kneec.spec.inheritance import DeclaredFamily
from kneec.spec.input_schema import PluginInputEntry, StepEntry
from kneec.spec.lock_schema import Lock, geometry_of, json_digest, model_fingerprint
from kneec.spec.plugin_files import PluginReader
from kneec_runtime.plan import ArraysInput, Family, Group, Input, Part, PluginInput, StepInput
from kneec_runtime.plan.families import STEP_PREFIX
from kneec_runtime.plan.measurements import InputSize

HashOf = Callable[[Family, Part], str | None]
"""Returns the SHA-256 of one of a learned step's files, or None if it is unknown."""
FamilyResolver = Callable[[DeclaredFamily, Mapping[str, Input]], Family | None]


def declared_steps(document: Document, file: CatalogFile) -> dict[str, DeclaredFamily]:
    """Returns each learned step declared as a family, so that the code for families can check and lock it."""
    steps = {}
    for name, entry in file.inputs.items():
        if isinstance(entry, StepEntry) and not document.is_faulty("inputs", name):
            keys = {key: value for key, value in entry if key in FamilyEntry.model_fields}
            as_family = FamilyEntry.model_construct(input=entry.origin, **keys)
            step = STEP_PREFIX + name
            steps[step] = DeclaredFamily(step, as_family, dict.fromkeys(as_family.model_fields_set, step))
    return steps


class InputResolver:
    """Resolves a catalog's valid inputs. Equal inputs become one group, under the first of their names."""

    def __init__(self, document: Document, file: CatalogFile, plugins: PluginReader) -> None:
        self._document, self._entries = document, file.inputs
        self.settings: dict[str, Input] = {}
        self.steps: dict[str, Family] = {}
        """By the step's name, each after the steps that it follows."""
        for name, entry in file.inputs.items():
            if document.is_faulty("inputs", name):
                continue
            if not isinstance(entry, PluginInputEntry | StepEntry):
                self.settings[name] = entry
            elif entry.planes and len(entry.planes) != len(entry.slices):
                message = f"`planes` must name all {len(entry.slices)} slots"
                document.report(("inputs", name, "planes"), message)
            elif isinstance(entry, PluginInputEntry) and (recipe := _recipe(name, entry, plugins)):
                self.settings[name] = recipe

    def add_steps(self, declared: Mapping[str, DeclaredFamily], resolve: FamilyResolver) -> None:
        """Resolves each learned step with `resolve`, after the steps whose output it takes."""
        seen: set[str] = set()
        for step in declared:
            for name in reversed(self._unseen_chain(step.removeprefix(STEP_PREFIX), seen)):
                entry, own = self._entries[name], declared.get(STEP_PREFIX + name)
                if isinstance(entry, StepEntry) and own and (family := resolve(own, self.settings)):
                    slices, size, planes = tuple(entry.slices), entry.size or 0, tuple(entry.planes)
                    digests = _digests(family, self.settings[family.group], lambda _, part: part.sha256)
                    self.settings[name] = StepInput(slices=slices, size=size, planes=planes, **digests)
                    self.steps[family.name] = family

    def _unseen_chain(self, name: str, seen: set[str]) -> list[str]:
        """Returns the step and its predecessors that are not in `seen`, and reports a cycle among them."""
        chain = []
        while name not in seen and isinstance(entry := self._entries.get(name), StepEntry):
            seen.add(name)
            chain.append(name)
            name = entry.origin
        if name in chain:
            cycle = " -> ".join([*chain[chain.index(name) :], name])
            help = "every chain of learned steps starts from an input with a `recipe`"
            self._document.report(("inputs", name, "from"), f"`from` goes in a cycle: {cycle}", help)
        return chain

    def groups(self, families: Iterable[Family], lock: Lock) -> dict[str, Group]:
        """Returns the Group for each input's name, with any size that the lock measured for `families`."""
        first_name = {settings: name for name, settings in sorted(self.settings.items(), reverse=True)}
        sizes: dict[Input, list[InputSize]] = defaultdict(list)
        for family in (*self.steps.values(), *families):
            if family.measured and (size := lock.families[family.name].input_size):
                sizes[self.settings[family.group]].append(size)

        @cache
        def group_of(settings: Input) -> Group:
            name = first_name[settings]
            step = self.steps.get(STEP_PREFIX + name)
            origin = step and group_of(self.settings[step.group])
            return Group(
                name=name,
                input=settings,
                step=step and origin and step.model_copy(update={"group": origin.name}),
                origin=origin,
                measured=max(sizes[settings], key=lambda s: (s.real_studies, s.max_bytes), default=None),
            )

        return {name: group_of(settings) for name, settings in self.settings.items()}


def _recipe(name: str, entry: PluginInputEntry, plugins: PluginReader) -> Input | None:
    if not (code := plugins.read(("inputs", name, "recipe"), entry.recipe, entry.options)):
        return None
    if entry.size is None:
        return ArraysInput(code=code)
    return PluginInput(code=code, slices=tuple(entry.slices), size=entry.size, planes=tuple(entry.planes))


def input_with_hashes(group: Group, hash_of: HashOf) -> Input:
    """Returns the group's input as it will be once its learned steps' files are locked with these hashes."""
    if not (group.step and group.origin):
        return group.input
    origin = input_with_hashes(group.origin, hash_of)
    return group.input.model_copy(update=_digests(group.step, origin, hash_of))


def _digests(step: Family, origin: Input, hash_of: HashOf) -> dict[str, Any]:
    """Returns the fields that identify a learned step's output.

    Names, comments and prices do not affect them.
    """
    given = {key: value for key, value in geometry_of(origin, 0).items() if key not in ("code", "planes")}
    files = [[hash_of(step, p) or [p.source, p.file], p.key] for p in step.parts(step.members[0])]
    return {
        "step_input": json_digest(given),
        "step_model": json_digest([model_fingerprint(step), step.route]),
        "step_weights": json_digest(files),
    }
