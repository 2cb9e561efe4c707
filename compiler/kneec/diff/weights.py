"""Compares the weights of two blend trees, matching blends by their contents before their names."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from kneec.base.text import counted
from kneec.diff.changes import Change, Scope, equal, removed_name, weight_text
from kneec.diff.fields import field_changes
from kneec.diff.pairing import pair_up
from kneec.diff.sides import DiffSide, FindingWeights
from kneec_runtime.plan import ROOT, Blend, source_shares

BlendSource = tuple[Scope, str]
FindingColumn = dict[BlendSource, float]
"""One blend's weights in one finding."""
WeightChange = tuple[float, float, str | None]
"""A source's old weight, its new weight, and the change that this follows from, if any."""

SUBMISSION = "(submission)"


class _BlendTree:
    """One side's blend tree.

    `families` and `blends` map each source to the name under which it is compared.
    """

    def __init__(self, side: DiffSide, families: Mapping[str, str]) -> None:
        self.side = side
        self.families = families
        self.blends = {name: name for name in side.blends}
        shares = source_shares(side.plan.blends) if side.plan else {}
        self.shares = {name: side.by_finding(shares[name]) for name in side.blends}
        self.contents: dict[str, Hashable] = {}
        self.leaves: dict[str, set[str]] = {}
        for name, blend in side.blends.items():
            self._summarise(name, blend)

    def _summarise(self, name: str, blend: Blend) -> None:
        terms, leaves = [], set()
        for term in blend.terms:
            family = self.families.get(term.source, term.source)
            terms.append(
                (self.contents.get(term.source, family), _rounded(self.side.by_finding(term.weights)))
            )
            leaves |= self.leaves.get(term.source, {family})
        self.contents[name] = hash((blend.reducer, blend.fold_reducer, frozenset(terms)))
        self.leaves[name] = leaves

    def columns(self, name: str | None) -> dict[str, FindingColumn]:
        """Returns a blend's weights for each finding in which the blend itself has weight."""
        if name is None or name not in self.blends:
            return {}
        columns: dict[str, FindingColumn] = {finding: {} for finding in self.shares[name]}
        for term in self.side.blends[name].terms:
            source = self._source(term.source)
            for finding, weight in self.side.by_finding(term.weights).items():
                if finding in columns:
                    columns[finding][source] = weight
        return columns

    def _source(self, name: str) -> BlendSource:
        return (
            ("blend", self.blends[name]) if name in self.blends else ("family", self.families.get(name, name))
        )

    def member_counts(self) -> dict[BlendSource, int]:
        return {self._source(name): len(family.members) for name, family in self.side.families.items()}


def _rounded(weights: FindingWeights) -> Hashable:
    return frozenset((finding, round(weight, 9)) for finding, weight in weights.items())


class BlendComparer:
    """Matches the blends of two plans, and lists the changes to their reducers and weights."""

    def __init__(self, old: DiffSide, new: DiffSide, kept_families: Mapping[str, str]) -> None:
        self.old, self.new = was, now = _BlendTree(old, kept_families), _BlendTree(new, {})
        self.findings = tuple(dict.fromkeys(new.findings + old.findings))
        self._nested = {leaf for t in (was, now) for name, own in t.leaves.items() if name for leaf in own}
        before, after = was.member_counts(), now.member_counts()
        self._growth = {source: after[source] / before[source] for source in before.keys() & after.keys()}
        # Every pairing reports all real changes. These tests prefer one that reports no false ones.
        pairs, self._removed, self._added = pair_up(
            [name for name in was.blends if name != ROOT],
            [name for name in now.blends if name != ROOT],
            lambda a, b: (
                was.contents[a] == now.contents[b] and _rounded(was.shares[a]) == _rounded(now.shares[b])
            ),
            lambda a, b: was.contents[a] == now.contents[b],
            lambda a, b: a == b and was.leaves[a] & now.leaves[b],
            lambda a, b: was.leaves[a] == now.leaves[b],
            lambda a, b: a == b or was.leaves[a] & now.leaves[b],
        )
        self._pairs = [(ROOT, ROOT), *pairs]
        was.blends |= dict(pairs) | {name: removed_name(name, name in now.blends) for name in self._removed}

    def changes(self) -> Iterator[Change]:
        old, new = self.old.side.blends, self.new.side.blends
        yield from (_whole(name, new[name], "added") for name in self._added)
        yield from (_whole(self.old.blends[was], old[was], "removed") for was in self._removed)
        for was, name in self._pairs:
            if old and new:
                for change in field_changes(
                    "blend", name or SUBMISSION, old[was], new[name], ("name", "terms")
                ):
                    yield replace(change, effect="blend") if change.field == "reducer" else change
            elif old or new:
                yield _whole(SUBMISSION, (old or new)[ROOT], "added" if new else "removed")
            yield from self._weights(was, name, name)
        for name in self._added:
            yield from self._weights(None, name, name)
        for was in self._removed:
            yield from self._weights(was, None, self.old.blends[was])
        yield from self._overall()

    def shares(self) -> dict[str, dict[str, tuple[float, float]]]:
        """Returns, for each finding, the old and new weight of every family whose overall weight changed."""
        before = {self.old.families.get(name, name): own for name, own in self.old.side.shares.items()}
        after = self.new.side.shares
        moved: dict[str, dict[str, tuple[float, float]]] = {finding: {} for finding in self.findings}
        for name in sorted(before | after):
            for finding in self.findings:
                was, now = before.get(name, {}).get(finding, 0.0), after.get(name, {}).get(finding, 0.0)
                if not equal(was, now):
                    moved[finding][name] = was, now
        return {finding: families for finding, families in moved.items() if families}

    def _weights(self, was: str | None, name: str | None, shown: str) -> Iterator[Change]:
        before, after = self.old.columns(was), self.new.columns(name)
        moves: dict[tuple[BlendSource, WeightChange], list[str]] = {}
        for finding in self.findings:
            # A blend that gains or loses a whole finding is reported by its weight in its parent.
            if was and name and not (finding in before and finding in after):
                continue
            for key in _moves(before.get(finding, {}), after.get(finding, {}), self._growth):
                moves.setdefault(key, []).append(finding)
        for (source, move), findings in sorted(moves.items(), key=lambda item: item[0][0]):
            # A family that also counts through a blend keeps some weight when its own falls to zero.
            own = "direct weight" if source[0] == "family" and source[1] in self._nested else "weight"
            yield self._change(source, "weight", f"weight within {shown}" if shown else own, move, findings)

    def _overall(self) -> Iterator[Change]:
        """Yields the changes in the overall weight of families that are inside nested blends."""
        if not (self.old.blends and self.new.blends):
            return
        moves: dict[tuple[str, float, float], list[str]] = {}
        for finding, families in self.shares().items():
            for name in sorted(self._nested & families.keys()):
                moves.setdefault((name, *families[name]), []).append(finding)
        for (name, was, now), findings in moves.items():
            move = was, now, "the blends above it"
            yield self._change(("family", name), "share", "overall weight", move, findings)

    def _change(
        self, source: BlendSource, field: str, what: str, move: WeightChange, findings: list[str]
    ) -> Change:
        was, now, because = move
        text = f"{what} {weight_text(was, now)} in {in_findings(findings, self.findings)}"
        return Change(*source, field, text, "blend", was, now, because, tuple(findings), weight=what)


def in_findings(some: list[str], every: tuple[str, ...]) -> str:
    """Names some findings briefly, as in "ACL, MCL", "all but ACL" or "all 12 findings"."""
    others = [finding for finding in every if finding not in some]
    if not others and len(every) > 1:
        return f"all {len(every)} findings"
    return f"all but {', '.join(others)}" if len(others) < len(some) - 1 else ", ".join(some)


def _whole(name: str, blend: Blend, field: str) -> Change:
    folds = f", members first by {blend.fold_reducer}" if blend.fold_reducer else ""
    text = f"blend: {blend.reducer} mean of {counted(len(blend.terms), 'source')}{folds}"
    return Change("blend", name, field, text, "blend")


def _moves(
    old: FindingColumn, new: FindingColumn, growth: Mapping[BlendSource, float]
) -> Iterator[tuple[BlendSource, WeightChange]]:
    ratios = {source: new[source] / old[source] for source in old if source in new}
    causes = [
        f"{verb} {next(iter(sources))[1] if len(sources) == 1 else f'{len(sources)} others'}"
        for verb, sources in (("adding", new.keys() - old), ("dropping", old.keys() - new))
        if sources
    ]
    rescaled = _largest_alike(ratios)
    if len(ratios) == 1 and len(causes) == 2 and len(set(new.values())) > 1:
        rescaled = set()  # The other sources are all new, so its weight was edited by hand.
    elif len(rescaled) < len(ratios):
        per_member = {source: ratio / growth.get(source, 1) for source, ratio in ratios.items()}
        if len(_largest_alike(per_member)) == len(ratios):
            rescaled, causes = set(ratios), [*causes, "the member counts"]
        else:
            causes.append("the other weights")
    for source in old | new:
        if not equal(was := old.get(source, 0.0), now := new.get(source, 0.0)):
            yield source, (was, now, " and ".join(causes) or None if source in rescaled else None)


def _largest_alike(ratios: Mapping[BlendSource, float]) -> set[BlendSource]:
    """Returns the largest set of sources whose weights were all scaled by the same factor.

    Returns an empty set if there is a tie.
    """
    sets: list[set[BlendSource]] = []
    last = 0.0
    for source, ratio in sorted(ratios.items(), key=lambda item: item[1]):
        if not sets or not equal(ratio, last):
            sets.append(set())
        sets[-1].add(source)
        last = ratio
    sets.sort(key=len, reverse=True)
    return sets[0] if len(sets) == 1 or (sets and len(sets[0]) > len(sets[1])) else set()
