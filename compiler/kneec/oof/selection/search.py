"""Finds the families that are worth paying for, and each objective's roster among them.

A flat search has one objective, and a search by finding has one for each finding. Either first ignores the
budget, then sheds what buys least until it fits, then trades families in and out while that helps, and spends
the rest of a fixed effort on starting again without a chosen family, or with one that was not chosen.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, zip_longest

from kneec.oof.selection.budget import Budget, Families
from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.choice import Choice, pruned
from kneec.oof.selection.climb import Climber, without
from kneec.oof.selection.objective import Objective
from kneec.oof.selection.smoothing import smoothed

_EFFORT = 40_000
"""Over the pool's size, the candidates that each objective may try after the first rosters that fit.

A count, so that results repeat. A small pool can be searched almost through; in a large one, the last gains
on the rows at hand are mostly noise.
"""
_WEIGHTED_EFFORT = 4_000  # Fitted weights make up for much of a second-best choice of families.
_SHORTLIST = 10
_TRIES = 4
_RUNNERS_UP = 10  # Tried for each place of a shortlist, since pruning can make two choices one.
_SHED_SHARE = 6  # Far over the budget, up to one family in so many goes at once.
_NONE: Families = frozenset()


class Search:
    """`required` must fit the budget, and each of `pool` must fit beside it."""

    def __init__(
        self,
        objectives: Sequence[Objective],
        budget: Budget,
        pool: Families,
        required: Families,
        weighted: bool,
    ) -> None:
        self._objectives = objectives
        self._climbers = [Climber(objective, tuple(sorted(required)), weighted) for objective in objectives]
        self._budget, self._pool, self._required = budget, pool, required
        self._weighted = weighted
        self._found: dict[Families, Choice] = {}
        self._ends: dict[tuple[Choice, Families], Choice] = {}
        self._effort_limit = 0

    def run(self, count: int = 1) -> list[Choice]:
        """The best choices, no two with the same families."""
        for objective in self._objectives:
            objective.asked.clear()
        free = self._settled([()] * len(self._objectives), self._pool)
        best = self._shed(free, self._required)
        effort = (_WEIGHTED_EFFORT if self._weighted else _EFFORT) // len(self._pool)
        self._effort_limit = self._effort() + effort * len(self._objectives)
        if best is not free:
            best = self._traded(best)
        if best is not free or not self._weighted:
            while better := next((choice for choice in self._restarts(best) if choice.beats(best)), None):
                best = better
        if count > 1:
            self._trades(best, _NONE, len(self._pool))
        others = (choice for choice in self._found.values() if choice.families != best.families)
        finished: dict[Families, Choice] = {}
        for choice in [best, *sorted(others, key=lambda choice: -choice.score)][: _RUNNERS_UP * count]:
            if len(finished) < count:
                final = self._finished(choice)
                finished.setdefault(final.families, final)
        return list(finished.values())

    def _finished(self, choice: Choice) -> Choice:
        """With its weights smoothed, and then without the families that buy nothing."""
        if self._weighted:
            paid, required = sorted(choice.families), sorted(self._required)
            pairs = zip(self._objectives, choice.rosters, strict=True)
            choice = self._choice(
                [smoothed(objective, roster, paid, required) for objective, roster in pairs]
            )
        return pruned(choice, self._required, self._without_each)

    def _without_each(self, choice: Choice, families: Families) -> dict[int, Choice]:
        self._score_drops(choice, families)
        return {family: self._less(choice, frozenset([family])) for family in sorted(families)}

    def _less(self, choice: Choice, dropped: Families) -> Choice:
        return self._choice(self._dropped(choice, dropped, refit=False))

    def _score_drops(self, choice: Choice, families: Families) -> None:
        """Scores each roster without each of these families in one batch, which is the fastest way."""
        for objective, roster in zip(self._objectives, choice.rosters, strict=True):
            objective.scores([without(roster, [family]) for family in families.intersection(roster)])

    def _effort(self) -> int:
        return sum(len(objective.asked) for objective in self._objectives)

    def _choice(self, rosters: Sequence[Roster]) -> Choice:
        scores = (objective(roster) for objective, roster in zip(self._objectives, rosters, strict=True))
        return Choice(tuple(rosters), sum(scores))

    def _keep(self, choice: Choice) -> Choice:
        if choice.beats(self._found.setdefault(choice.families, choice)):
            self._found[choice.families] = choice
        return choice

    def _settled(self, rosters: Sequence[Roster], allowed: Families) -> Choice:
        order = sorted(allowed)
        return self._choice(
            [c.climb(roster, order) for c, roster in zip(self._climbers, rosters, strict=True)]
        )

    def _dropped(self, choice: Choice, dropped: Families, *, refit: bool) -> list[Roster]:
        """A roster that loses a family is fitted again if asked, or if nothing is left of it."""
        allowed = sorted(choice.families - dropped)
        rosters = []
        for climber, roster in zip(self._climbers, choice.rosters, strict=True):
            rest = roster if dropped.isdisjoint(roster) else without(roster, dropped)
            rosters.append(
                climber.climb(rest, allowed) if allowed and rest != roster and (refit or not rest) else rest
            )
        return rosters

    def _shed(self, choice: Choice, kept: Families) -> Choice:
        """Drops the family or decode group that loses least for what it frees, until the rest fits."""
        while not self._budget.fits(chosen := choice.families):
            strain, rates = self._budget.strain(chosen), {}
            self._score_drops(choice, chosen - kept)
            for dropped in self._droppable(chosen, kept):
                loss = choice.score - self._less(choice, dropped).score
                rates[dropped] = loss / max(strain - self._budget.strain(chosen - dropped), 1e-9)
            first, *others = sorted(rates, key=rates.__getitem__)
            for more in others[: len(chosen) // _SHED_SHARE - 1 if len(chosen) > _SHED_SHARE else 0]:
                if (
                    self._budget.strain(chosen - first - more or chosen) < strain / 3
                    or first | more == chosen
                ):
                    break
                first |= more
            choice = self._choice(self._dropped(choice, first, refit=True))
        return self._keep(choice)

    def _droppable(self, chosen: Families, kept: Families) -> list[Families]:
        groups: dict[str, set[int]] = defaultdict(set)
        for family in sorted(chosen):
            groups[self._budget.prices.groups[family]].add(family)
        sets = [*(frozenset([family]) for family in sorted(chosen)), *map(frozenset, groups.values())]
        return [dropped for dropped in dict.fromkeys(sets) if not dropped & kept and dropped != chosen]

    def _gains(self, choice: Choice, outsiders: Sequence[int]) -> dict[int, float]:
        gains = dict.fromkeys(outsiders, 0.0)
        for objective, roster in zip(self._objectives, choice.rosters, strict=True):
            now, scores = objective(roster), objective.additions([(roster, outsiders)]).values()
            for family, score in zip(outsiders, scores, strict=True):
                # Each finding is free to refuse it, so a loss only breaks ties.
                gains[family] += max(score - now, (score - now) / 100)
        return gains

    def _outsiders(self, choice: Choice, barred: Families) -> list[int]:
        """The most promising first: by what each adds, and by its own score, as a stand-in for a twin."""
        outsiders = sorted(self._pool - choice.families - barred)
        added = self._gains(choice, outsiders)
        alone = {family: sum(objective((family,)) for objective in self._objectives) for family in outsiders}
        orders = (sorted(outsiders, key=merit.__getitem__, reverse=True) for merit in (added, alone))
        return list(dict.fromkeys(family for pair in zip(*orders, strict=True) for family in pair))

    def _trades(self, choice: Choice, barred: Families, breadth: int) -> list[tuple[Choice, Families]]:
        """Each way to drop one family or none and buy one or none, with what is then paid for; best first."""
        chosen, outsiders = choice.families, self._outsiders(choice, barred)
        trades = []
        for dropped in [_NONE, *(frozenset([family]) for family in sorted(chosen - self._required))]:
            rest = chosen - dropped
            buys = list(islice(self._budget.beside(rest, outsiders), breadth))
            rosters = self._dropped(choice, dropped, refit=False)
            if rest:
                trades.append((self._keep(self._choice(rosters)), rest))
            columns = []
            for objective, roster in zip(self._objectives, rosters, strict=True):
                now = objective(roster) if roster and len(rosters) > 1 else 0
                scores = objective.additions([(roster, buys)]).items()
                columns.append([grown if score > now else roster for grown, score in scores])
            for family, grown in zip(buys, zip(*columns, strict=True), strict=True):
                trades.append((self._keep(self._choice(grown)), rest | {family}))
        return sorted(trades, key=lambda trade: -trade[0].score)

    def _traded(self, choice: Choice, barred: Families = _NONE) -> Choice:
        """Restarts often lead back to where the search has been, and are not followed further."""
        if (choice, barred) not in self._ends:
            trades = self._trades(choice, barred, _SHORTLIST)[:_TRIES]
            settled = (self._keep(self._settled(trade.rosters, paid)) for trade, paid in trades)
            better = next((other for other in settled if other.beats(choice)), None)
            self._ends[choice, barred] = self._traded(better, barred) if better else choice
        return self._ends[choice, barred]

    def _restarts(self, best: Choice) -> Iterator[Choice]:
        """Moves that single trades cannot make, such as one expensive family for several cheap ones."""
        chosen = best.families
        barrings = self._droppable(chosen, self._required) or [chosen - self._required]
        for barred, forced in zip_longest(barrings, self._outsiders(best, _NONE)):
            if self._effort() > self._effort_limit:
                return
            if barred and (rest := self._pool - barred):
                without_it = self._without(best, barred, rest)
                yield self._traded(self._refilled(without_it, barred))
                yield self._traded(self._traded(without_it, barred))
            if forced is not None:
                grown = self._choice([tuple(sorted((*roster, forced))) for roster in best.rosters])
                shed = self._shed(grown, self._required | {forced})
                yield self._traded(self._keep(self._settled(shed.rosters, shed.families)))
        for pair in map(frozenset, combinations(sorted(chosen - self._required), 2)):
            if self._effort() <= self._effort_limit and pair != chosen:
                yield self._traded(self._refilled(self._without(best, pair, self._pool - pair), pair))

    def _refilled(self, choice: Choice, barred: Families) -> Choice:
        """Buys what gains most for its minutes, again and again, where a trade would buy what gains most."""
        while buys := list(
            self._budget.beside(choice.families, sorted(self._pool - choice.families - barred))
        ):
            gains, minutes = self._gains(choice, buys), self._budget.prices.own_minutes
            bought = max(buys, key=lambda family: gains[family] / minutes[family])
            grown = self._keep(self._settled(choice.rosters, choice.families | {bought}))
            if not grown.beats(choice):
                break
            choice = grown
        return choice

    def _without(self, choice: Choice, barred: Families, rest: Families) -> Choice:
        if choice.families - barred:
            return self._keep(self._choice(self._dropped(choice, barred, refit=True)))
        return self._shed(self._settled([()] * len(self._objectives), rest), self._required)
