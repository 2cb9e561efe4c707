"""Reports a family's mistakes at the line where the user can correct them, also under `like`."""

import json
from collections.abc import Collection, Sequence

from kneec.base.errors import suggest
from kneec.base.yaml_document import Document, KeyPath
from kneec.spec.catalog_schema import FamilyEntry
from kneec.spec.inheritance import DeclaredFamily

_MAX_NAMED = 5


class FamilyProblems:
    """The problems of one family. A family must be checked after the one that it is `like`."""

    def __init__(self, document: Document, family: DeclaredFamily) -> None:
        self._document, self._family = document, family
        self.found = False
        """Whether the family has a problem, even one that was reported for its parent instead."""

    def report(
        self,
        key: str,
        message: str,
        help: str | None = None,
        *,
        given: Sequence[str] = (),
        inside: KeyPath = (),
        at_key: bool = False,
    ) -> None:
        """Reports that `key` is wrong, `given` the values of some other keys.

        The error points at the first of these keys that the family itself sets. If the family inherits all
        of them, the parent has the same mistake and is the only one to report it.
        """
        document, family, keys = self._document, self._family, (key, *given)
        self.found = True
        for each in keys:
            document.mark_faulty((*family.own_keys, each))
        parent = family.relatives.get(family.entry.like or "")
        if parent and document.is_faulty(*parent.own_keys, key) and _same_lines(family, parent, keys):
            return
        if inherited := [f"`{each}`" for each in keys if each in family.typed_in and not family.owns(each)]:
            message += f"\n{family.name} inherits {' and '.join(inherited)} from {family.entry.like}"
        if heirs := self._heirs(keys):
            names = ", ".join(heirs[:_MAX_NAMED]) + (" and others" if len(heirs) > _MAX_NAMED else "")
            message += f"\nthis also affects {names}, through `like`"
        place = (*family.keys(key), *inside) if family.owns(key) else family.own_line(*given)
        document.report(place, message, help, at_key=at_key and family.owns(key))

    def report_unused(self, key: str, reason: str, *, given: Sequence[str]) -> None:
        """Reports a key that has no effect in this family, and says how to be rid of it."""
        family, default = self._family, json.dumps(FamilyEntry.model_fields[key].default)
        fix = "remove it" if family.owns(key) else f"add `{key}: {default}` to {family.name}"
        self.report(key, f"`{key}` has no meaning in {family.name}: {reason}", fix, given=given, at_key=True)

    def check_name(self, key: str, section: str, name: str, *, inside: KeyPath = ()) -> None:
        """Reports `name` unless the catalog's `section`, which is `inputs` or `sources`, defines it."""
        if name not in (names := self._document.names(section)):
            kind, help = section.removesuffix("s"), suggest(name, names)
            if not names or set(name) & set("/\\:"):
                value = {"inputs": "recipe", "sources": "local"}[section]
                help = (
                    f"define it under `{section}`, as in `my_{kind}: {{{value}: {name}}}`, and name it here"
                )
            self.report(key, f"unknown {kind} {name!r}", help, inside=inside)

    def _heirs(self, keys: Collection[str]) -> list[str]:
        """The families that inherit these keys unchanged from this one."""
        heirs = {self._family.name: self._family}
        for name, other in self._family.relatives.items():
            if other.entry.like in heirs and _same_lines(other, self._family, keys):
                heirs[name] = other
        return list(heirs)[1:]


def _same_lines(first: DeclaredFamily, second: DeclaredFamily, keys: Collection[str]) -> bool:
    """Whether two families get each of these keys from the same line, or both lack it."""
    return all(first.typed_in.get(key) == second.typed_in.get(key) for key in keys)
