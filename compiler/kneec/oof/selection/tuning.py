"""Selects families and their window counts together.

The ordinary search needs one count for each family. It is run with the catalog's counts, and then with counts
that take a half, a quarter and so on of the minutes, until that stops helping. After each search, the cap is
divided again among the chosen families by how much each count helps the blend.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from kneec.oof.selection.allocation import ScoreCurve, WindowOptions, allocate, cautious_gains
from kneec.oof.selection.budget import Budget, FamilySet
from kneec.oof.selection.candidates import Additions, Roster
from kneec.oof.selection.choice import ScoredEnsemble
from kneec.oof.selection.editor import EnsembleEditor
from kneec.oof.selection.local_search import MIN_GAIN
from kneec.oof.selection.objective import Objective
from kneec.oof.selection.pool import CandidatePool
from kneec.oof.selection.rules import SelectionRules
from kneec.oof.selection.variants import LARGE_POOL

_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 0)
_LARGE_POOL_SHARES = (1 / 3, 1 / 9, 1 / 27, 0)
"""Fewer searches do for many families, among which minutes can be moved in small steps afterwards."""
_OTHER_EFFORT = 0.1
"""The share of the search's usual effort that is spent at counts that will be tuned anyway."""

SearchAmong = Callable[[FamilySet, float], list[ScoredEnsemble]]
"""Searches among one variant of each family, with a share of the usual effort. Empty if nothing fits."""


class WindowTuner:
    """Wraps the ordinary search so that it also chooses each family's window count."""

    def __init__(
        self, pool: CandidatePool, rules: SelectionRules, objectives: Sequence[Objective], budget: Budget
    ) -> None:
        self._pool, self._rules, self._objectives, self._budget = pool, rules, objectives, budget

    def run(self, search: SearchAmong, count: int) -> list[ScoredEnsemble]:
        """Returns up to `count` of the best ensembles, no two with the same families."""
        found = search(self._pool.own_variants, 1)
        tuned = list(map(self._retuned, found))
        found, previous = [*found, *tuned], tuned[:1]
        for variants in self._cheaper_variants():
            tuned = list(map(self._retuned, search(variants, _OTHER_EFFORT)))
            found += tuned
            # While some family is too expensive even alone, still fewer windows may let it in.
            is_worse = previous and tuned and previous[0].beats(tuned[0])
            if is_worse and all(self._budget.fits(frozenset([variant])) for variant in variants):
                break
            if not self._budget.auc_per_hour and self._best_fits(variants):
                break
            previous = tuned[:1]
        best: dict[frozenset[str], ScoredEnsemble] = {}
        for choice in found:
            if choice.beats(best.setdefault(self._names(choice.families), choice)):
                best[self._names(choice.families)] = choice
        return sorted(best.values(), key=lambda choice: -choice.score)[:count]

    def _best_fits(self, variants: FamilySet) -> bool:
        """Returns whether the cap keeps no family out at these counts, so that fewer windows cannot help."""
        return self._budget.fits(self._editor(variants).among(variants).families)

    def _editor(self, variants: FamilySet) -> EnsembleEditor:
        required = self._pool.named(self._rules.require, variants)
        return EnsembleEditor(self._objectives, self._budget, required, self._rules.weighted)

    def _cheaper_variants(self) -> Iterator[FamilySet]:
        """Yields the variants that keep the most standalone score within each share of the minutes."""
        options = self._window_options(self._pool.own_variants)
        curves = [
            self._gains(option, [[tuple(at_count)] * len(self._objectives) for at_count in option.by_count])
            for option in options
        ]
        minutes = np.zeros(len(self._pool.variants))
        for option in options:
            for at_count, own_minutes in zip(option.by_count, option.minutes, strict=True):
                minutes[list(at_count)] = (own_minutes - option.minutes[0]) / len(at_count)
        seen = {self._pool.own_variants}
        for share in _SHARES if len(options) < LARGE_POOL else _LARGE_POOL_SHARES:
            room = share * minutes[list(self._pool.own_variants)].sum()
            variants = allocate(options, curves, partial(_is_within, minutes, room))
            if variants not in seen:
                seen.add(variants)
                yield variants

    def _retuned(self, choice: ScoredEnsemble) -> ScoredEnsemble:
        """Returns the ensemble at the best window counts that fit.

        Any family that then adds nothing is dropped.
        """
        budget = self._budget

        def is_worth_it(before: FamilySet, after: FamilySet, gain: float) -> bool:
            price = budget.time_penalty(after) - budget.time_penalty(before)
            return budget.fits(after) and gain > price + MIN_GAIN

        curves: dict[FamilySet, ScoreCurve] = {}
        while True:
            options = self._window_options(choice.families)
            for option in options:
                if option.by_count[0] not in curves:
                    rosters = [self._moved(choice, at_count) for at_count in option.by_count]
                    curves[option.by_count[0]] = self._gains(option, rosters)
            variants = allocate(options, [curves[option.by_count[0]] for option in options], is_worth_it)
            if not budget.fits(variants):
                return choice
            editor = self._editor(variants)
            choice = editor.pruned(editor.choice(self._moved(choice, variants)))
            if choice.families == variants:  # Otherwise minutes have come free for the others.
                return choice

    def _moved(self, choice: ScoredEnsemble, variants: FamilySet) -> list[Roster]:
        """Returns the ensemble's rosters with each family replaced by its variant in `variants`."""
        known = self._pool.variants
        by_name = {known[variant].name: variant for variant in variants}
        moves = {old: by_name.get(known[old].name, old) for old in choice.families}
        return [tuple(sorted(map(moves.__getitem__, roster))) for roster in choice.rosters]

    def _gains(self, option: WindowOptions, rosters: Sequence[Sequence[Roster]]) -> ScoreCurve:
        """Returns each window count's gain over the catalog's, given the rosters as [count][objective]."""
        scores = [
            scorer.scores(_as_additions(own))
            for objective, own in zip(self._objectives, zip(*rosters, strict=True), strict=True)
            if len(set(own)) > 1
            for scorer in objective.scorers
        ]
        return cautious_gains(option, np.reshape(scores, (-1, len(rosters))))

    def _window_options(self, variants: FamilySet) -> list[WindowOptions]:
        """Returns the families' window options.

        Those that share an encoder move together, to keep sharing it.
        """
        pool, prices = self._pool, self._budget.prices
        together: dict[Hashable, list[str]] = defaultdict(list)
        for name in sorted(self._names(variants)):
            places = pool.places[name]
            together[len(places) > 1, prices.encoder_work(places[min(places)]) or name].append(name)
        options = []
        for names in together.values():
            counts = sorted(set.intersection(*(set(pool.places[name]) for name in names)))
            by_count = [frozenset(pool.places[name][count] for name in names) for count in counts]
            own = next(
                (place for place, at_count in enumerate(by_count) if at_count <= pool.own_variants),
                len(by_count) - 1,
            )
            options.append(WindowOptions(counts, by_count, list(map(prices.working_minutes, by_count)), own))
        return options

    def _names(self, variants: FamilySet) -> frozenset[str]:
        return frozenset(self._pool.variants[variant].name for variant in variants)


def _is_within(minutes: ScoreCurve, room: float, before: FamilySet, after: FamilySet, gain: float) -> bool:
    return bool(minutes[list(after)].sum() <= room)


def _as_additions(rosters: Sequence[Roster]) -> list[Additions]:
    """Rosters that differ in only one part share the sum of the others, which makes scoring them faster."""
    shared = set(rosters[0]).intersection(*rosters)
    base = tuple(variant for variant in rosters[0] if variant in shared)
    if len(base) == len(rosters[0]) - 1:
        return [(base, [variant for roster in rosters for variant in roster if variant not in shared])]
    return [(roster[:-1], roster[-1:]) for roster in rosters]
