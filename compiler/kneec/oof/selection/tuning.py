"""Chooses families and their window counts together, on the rows that the objectives were given.

The ordinary search needs one count for each family. It is run with the families' own counts, and then with
counts that take a half, a quarter and so on of their minutes, until that stops helping. After each search the
cap is shared out afresh among the families that it chose, by what each count does to the blend.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from kneec.oof.selection.allocation import Ladder, Scores, allocate, cautious_gains
from kneec.oof.selection.budget import Budget, Families
from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.choice import Choice
from kneec.oof.selection.chooser import Chooser
from kneec.oof.selection.climb import GAIN
from kneec.oof.selection.objective import Objective
from kneec.oof.selection.pool import Pool
from kneec.oof.selection.rules import Rules

_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 0)
_OTHER_EFFORT = 0.1
"""The share of the search's usual effort that is spent at counts that will be tuned anyway."""

SearchAmong = Callable[[Families, float], list[Choice]]
"""Searches among one variant of each family, with a share of the usual effort. Empty if nothing fits."""


class Tuner:
    def __init__(self, pool: Pool, rules: Rules, objectives: Sequence[Objective], budget: Budget) -> None:
        self._pool, self._rules, self._objectives, self._budget = pool, rules, objectives, budget

    def run(self, search: SearchAmong, count: int) -> list[Choice]:
        """The best choices, no two with the same families."""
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
            previous = tuned[:1]
        best: dict[frozenset[str], Choice] = {}
        for choice in found:
            if choice.beats(best.setdefault(self._names(choice.families), choice)):
                best[self._names(choice.families)] = choice
        return sorted(best.values(), key=lambda choice: -choice.score)[:count]

    def _cheaper_variants(self) -> Iterator[Families]:
        """For each of `_SHARES`, the counts that keep most of the families' standalone scores."""
        ladders = self._ladders(self._pool.own_variants)
        curves = [
            self._gains(ladder, [[tuple(rung)] * len(self._objectives) for rung in ladder.rungs])
            for ladder in ladders
        ]
        minutes = np.zeros(len(self._pool.variants))
        for ladder in ladders:
            for rung, rung_minutes in zip(ladder.rungs, ladder.minutes, strict=True):
                minutes[list(rung)] = (rung_minutes - ladder.minutes[0]) / len(rung)
        seen = {self._pool.own_variants}
        for share in _SHARES:
            room = share * minutes[list(self._pool.own_variants)].sum()
            variants = allocate(ladders, curves, partial(_is_within, minutes, room))
            if variants not in seen:
                seen.add(variants)
                yield variants

    def _retuned(self, choice: Choice) -> Choice:
        """The same rosters at the best counts that fit, less any family that then adds nothing."""
        ladders, budget = self._ladders(choice.families), self._budget
        curves = [
            self._gains(ladder, [self._moved(choice, rung) for rung in ladder.rungs]) for ladder in ladders
        ]

        def is_worth_it(before: Families, after: Families, gain: float) -> bool:
            return (
                budget.fits(after) and gain > budget.time_penalty(after) - budget.time_penalty(before) + GAIN
            )

        variants = allocate(ladders, curves, is_worth_it)
        if not budget.fits(variants):
            return choice
        required = self._pool.named(self._rules.require, variants)
        chooser = Chooser(self._objectives, budget, required, self._rules.weighted)
        tuned = chooser.choice(self._moved(choice, variants))
        pruned = chooser.pruned(tuned)
        return tuned if pruned.families == tuned.families else self._retuned(pruned)

    def _moved(self, choice: Choice, variants: Families) -> list[Roster]:
        """The choice's rosters, with these variants in the place of their families."""
        known = self._pool.variants
        by_name = {known[variant].name: variant for variant in variants}
        moves = {old: by_name.get(known[old].name, old) for old in choice.families}
        return [tuple(sorted(map(moves.__getitem__, roster))) for roster in choice.rosters]

    def _gains(self, ladder: Ladder, rosters: Sequence[Sequence[Roster]]) -> Scores:
        """What each rung gains over the own count, from the rosters at it as [rung][objective]."""
        scores = [
            scorer.scores([(roster[:-1], roster[-1:]) for roster in own])
            for objective, own in zip(self._objectives, zip(*rosters, strict=True), strict=True)
            if len(set(own)) > 1
            for scorer in objective.scorers
        ]
        return cautious_gains(ladder, np.reshape(scores, (-1, len(rosters))))

    def _ladders(self, variants: Families) -> list[Ladder]:
        """Families share an encoder's work only at equal counts, so those that can are moved together."""
        pool, prices = self._pool, self._budget.prices
        together: dict[Hashable, list[str]] = defaultdict(list)
        for name in sorted(self._names(variants)):
            places = pool.places[name]
            together[len(places) > 1, prices.encoder_work(places[min(places)]) or name].append(name)
        ladders = []
        for names in together.values():
            counts = sorted(set.intersection(*(set(pool.places[name]) for name in names)))
            rungs = [frozenset(pool.places[name][count] for name in names) for count in counts]
            own = next(
                (place for place, rung in enumerate(rungs) if rung <= pool.own_variants), len(rungs) - 1
            )
            ladders.append(Ladder(counts, rungs, list(map(prices.working_minutes, rungs)), own))
        return ladders

    def _names(self, variants: Families) -> frozenset[str]:
        return frozenset(self._pool.variants[variant].name for variant in variants)


def _is_within(minutes: Scores, room: float, before: Families, after: Families, gain: float) -> bool:
    return bool(minutes[list(after)].sum() <= room)
