"""Builds a spec's blend tree, with normalised weights.

The tree comes from the spec's `families`, `weights`, `per_finding` and `blends`.
"""

from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import compress

from kneec.base.yaml_document import Document, KeyPath
from kneec.spec.catalog import Catalog
from kneec.spec.findings import by_finding
from kneec.spec.spec_schema import BlendEntry, SpecFile
from kneec_runtime.plan import ROOT, Blend, Term, source_shares

SourceWeights = dict[str, float]


def resolve_blends(document: Document, spec: SpecFile, catalog: Catalog) -> tuple[Blend, ...]:
    """Returns the spec's blends in order of evaluation, or an empty tuple after reporting a problem."""
    return _Resolver(document, spec, catalog).resolve()


def normalised(weights: Mapping[str, float]) -> SourceWeights:
    """Scales weights to add up to one.

    Exact fractions make the result independent of their order and scale.
    """
    exact = {name: Fraction(str(weight)) for name, weight in weights.items() if weight}
    total = sum(exact.values())
    return {name: float(weight / total) for name, weight in exact.items()}


def blend_of(
    columns: Sequence[Mapping[str, float]], reducer: str, name: str = ROOT, fold_reducer: str | None = None
) -> Blend:
    """Builds a Blend from each finding's weights, which add up to one or are empty if no source covers it."""
    terms = tuple(
        Term(source=source, weights=tuple(column.get(source, 0.0) for column in columns))
        for source in sorted(set().union(*columns))
    )
    return Blend(name=name, reducer=reducer, fold_reducer=fold_reducer, terms=terms)


class _Resolver:
    """Checks the blends of one spec, and resolves their weights for each finding."""

    def __init__(self, document: Document, spec: SpecFile, catalog: Catalog) -> None:
        self.document = document
        self.catalog = catalog
        self.findings = catalog.competition.findings
        self.rosters: dict[str, BlendEntry] = {**spec.blends, ROOT: spec}
        self.family_names = catalog.document.names("families")
        self.names = {*self.family_names, *document.names("blends")}
        self.listed: dict[str, dict[str, KeyPath]] = {name: {} for name in self.rosters}
        """For each blend, the sources that it names and where."""
        self.member_choices = spec.members
        self.named_for: dict[str, list[tuple[str, str, KeyPath]]] = {name: [] for name in self.rosters}
        """For each blend, every source that its `per_finding` names, with the finding and the place."""
        self.covered: dict[str, Collection[str]] = {n: catalog.findings_of(n) for n in self.family_names}
        """The findings that each family predicts, and each blend once it is resolved."""

    def resolve(self) -> tuple[Blend, ...]:
        before = len(self.document.problems)
        for name in sorted(self.rosters.keys() & self.family_names):
            self.document.report(
                ("blends", name), f"{name} is also a family", "rename the blend", at_key=True
            )
        typed = {name: self._read(name, roster) for name, roster in self.rosters.items()}
        order = self._order()
        roster_keys = ("blends", "families", "weights", "per_finding")
        if len(self.document.problems) > before or any(map(self.document.is_faulty, roster_keys)):
            return ()
        blends: dict[str, Blend] = {}
        for name in order:
            self._check_covered(name)
            if len(self.document.problems) > before:
                return ()
            blends[name] = self._blend(name, *typed[name], blends)
            self.covered[name] = list(compress(self.findings, blends[name].covers))
        return self._used(blends)

    def _read(self, name: str, roster: BlendEntry) -> tuple[SourceWeights, dict[str, SourceWeights]]:
        """Returns a blend's default weights as written, and the weights of each finding that has its own."""
        base: KeyPath = ("blends", name) if name else ()
        if roster.families == "all":
            default = dict.fromkeys(self.family_names, 1.0)
            self.listed[name] |= dict.fromkeys(default, (*base, "families"))
        else:
            default = self._sources(name, (*base, "families"), roster.families)
        own = by_finding(self.document, (*base, "per_finding"), roster.per_finding, self.findings)
        if not default and len(own) < len(self.findings):
            self._need_weight((*base, "families"), default)
        if isinstance(roster.weights, dict):
            default = self._weighted(base, default, roster.weights)
        weights = {finding: self._sources(name, keys, sources) for finding, (keys, sources) in own.items()}
        for finding, (keys, sources) in own.items():
            self._need_weight(keys, weights[finding])
            self.named_for[name] += (
                (source, finding, (*keys, source if isinstance(sources, dict) else index))
                for index, source in enumerate(sources)
            )
        return default, weights

    def _sources(self, blend: str, keys: KeyPath, typed: list[str] | SourceWeights) -> SourceWeights:
        weights: SourceWeights = {}
        for index, name in enumerate(typed):
            at = (*keys, name if isinstance(typed, dict) else index)
            if name in weights:
                self.document.report(at, f"{name} is listed twice", "list it once, and give it a weight")
            elif name not in self.names and (family := name.partition("/")[0]) in self.family_names:
                help = f"list {family} here, and choose its members with `members: {{{family}: [0]}}`"
                self.document.report(at, f"{name} is a member, not a family", help, at_key=True)
            elif self.document.known(at, "family", name, self.names, at_key=True):
                self.listed[blend].setdefault(name, at)
            weights[name] = typed[name] if isinstance(typed, dict) else 1.0
        return weights

    def _weighted(self, base: KeyPath, families: SourceWeights, weights: SourceWeights) -> SourceWeights:
        keys = (*base, "weights")
        if not self.document.is_faulty(*base, "families"):
            for name in weights:
                if name in self.names and name not in families:
                    self.document.report(
                        (*keys, name),
                        f"{name} is not in `families`",
                        "add it there, or remove its weight",
                        at_key=True,
                    )
                else:
                    self.document.known((*keys, name), "family", name, families, at_key=True)
            if (missing := [n for n in families if n not in weights]) and not self.document.is_faulty(*keys):
                self.document.report(
                    keys, f"`weights` lacks {', '.join(missing)}", "name each of `families` in `weights`"
                )
        self._need_weight(keys, weights)
        return weights

    def _need_weight(self, keys: KeyPath, weights: SourceWeights) -> None:
        if not any(weights.values()) and not self.document.is_faulty(*keys):
            message = "all these weights are zero" if weights else "this list of families is empty"
            self.document.report(keys, message, "give at least one family a weight")

    def _order(self) -> list[str]:
        uses = {name: sorted(self.listed[name].keys() & self.rosters) for name in sorted(self.rosters)}
        try:
            return [*(name for name in TopologicalSorter(uses).static_order() if name), ROOT]
        except CycleError as error:
            cycle = error.args[1][::-1]
            keys, message = self.listed[cycle[0]][cycle[1]], f"blends go in a cycle: {' -> '.join(cycle)}"
            self.document.report(keys, message, "a blend cannot contain itself", at_key=True)
            return []

    def _check_covered(self, blend: str) -> None:
        for source, finding, keys in self.named_for[blend]:
            if finding not in self.covered[source]:
                help = f"it predicts only {', '.join(self.covered[source])}"
                self.document.report(keys, f"{source} does not predict {finding}", help, at_key=True)

    def _blend(
        self, name: str, default: SourceWeights, own: dict[str, SourceWeights], done: dict[str, Blend]
    ) -> Blend:
        roster = self.rosters[name]
        per_member = roster.weights == "per_member"
        families = {source: self._families_in(source, done) for source in default if per_member}
        share_out = cache(lambda pairs: normalised(dict(pairs)))  # Most findings have the same weights.
        columns = []
        for finding in self.findings:
            weights = {source: w for source, w in default.items() if finding in self.covered[source]}
            if per_member:
                weights = {source: self._member_count(families[source], finding) for source in weights}
            columns.append(share_out(tuple(own.get(finding, weights).items())))
        return blend_of(columns, roster.reducer, name, roster.fold_reducer)

    def _member_count(self, families: Collection[str], finding: str) -> int:
        """Counts the members of these families that run and that predict the finding."""
        return sum(
            len(self.member_choices.get(name, ())) or self.catalog.member_count(name)
            for name in families
            if finding in self.covered[name]
        )

    def _families_in(self, source: str, done: dict[str, Blend]) -> set[str]:
        sources = {source}
        for name, blend in reversed(done.items()):
            if name in sources:
                sources |= {term.source for term in blend.terms}
        return sources - done.keys()

    def _used(self, blends: dict[str, Blend]) -> tuple[Blend, ...]:
        """Returns the blends, or reports each listed family or blend that has no weight in any finding."""
        shares = source_shares(tuple(blends.values()))
        idle = {name: ("blends", name) for name in blends if name and not any(shares.get(name, ()))}
        places: dict[str, KeyPath] = dict(idle)
        for blend, sources in self.listed.items():
            if blend not in idle:
                places |= {name: keys for name, keys in sources.items() if not any(shares.get(name, ()))}
        for name, keys in places.items():
            help = "give it weight in some finding, or take it out"
            self.document.report(keys, f"{name} has weight in no finding", help, at_key=True)
        return () if places else tuple(blends.values())
