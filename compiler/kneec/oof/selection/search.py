"""Searches for the families that score best within the budget, and for each objective's roster among them.

A flat search has one objective, and a per-finding search has one for each finding. The steps are:
1. Select with no budget.
2. Drop the families that give least for their cost until the rest fit.
3. Swap families in and out while that helps.
4. Restart without a chosen family, or with an unchosen one, until a fixed effort is used up.

Candidates are compared by `ScoredEnsemble.score`, which includes the penalties for time and uncovered
findings.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, zip_longest
from operator import attrgetter

from kneec.oof.selection.budget import Budget, FamilySet
from kneec.oof.selection.choice import ScoredEnsemble
from kneec.oof.selection.editor import EnsembleEditor
from kneec.oof.selection.objective import Objective

_EFFORT = 40_000
"""Divided by the pool's size, this is how many rosters each objective may score after the first fit.

It is a count, not a time, so that results repeat. A small pool is searched almost exhaustively, while in a
large one the last gains would be mostly noise.
"""
_WEIGHTED_EFFORT = 4_000  # Fitted weights make up for much of a second-best choice of families.
_SHORTLIST = 10
_TRIES = 4
_RUNNERS_UP = 10  # Tried for each place of a shortlist, since pruning can make two choices one.
_BULK_DROP_RATIO = 6  # Far over the budget, up to one family in so many goes at once.
_NONE: FamilySet = frozenset()
_SCORE = attrgetter("score")


class Search:
    """One search within one budget. `required` must fit it, and each family of `pool` must fit with them."""

    def __init__(
        self,
        objectives: Sequence[Objective],
        budget: Budget,
        pool: FamilySet,
        required: FamilySet,
        weighted: bool,
    ) -> None:
        self._objectives = objectives
        self._chooser = EnsembleEditor(objectives, budget, required, weighted)
        self._budget, self._pool, self._required = budget, pool, required
        self._weighted = weighted
        self._found: dict[FamilySet, ScoredEnsemble] = {}
        self._ends: dict[tuple[ScoredEnsemble, FamilySet], ScoredEnsemble] = {}
        self._effort_limit = 0

    def run(self, count: int = 1, cover: FamilySet = _NONE, effort: float = 1) -> list[ScoredEnsemble]:
        """Returns up to `count` of the best ensembles, no two with the same families.

        If there are specialists, `cover` must be some families that fit and predict every finding. `effort`
        scales the number of candidates that restarts may try.
        """
        for objective in self._objectives:
            objective.asked.clear()
        free = self._chooser.among(self._pool)
        best = self._shrink_to_fit(free, self._required)
        if best.uncovered:
            best = self._keep(self._chooser.among(cover))
        candidates = int(effort * (_WEIGHTED_EFFORT if self._weighted else _EFFORT)) // len(self._pool)
        self._effort_limit = self._effort() + candidates * len(self._objectives)
        if self._budget.auc_per_hour:
            best = self._worth_its_time(best)
        elif effort < 1 and candidates < _SHORTLIST * len(best.families):  # too few for one round of trades
            return [self._chooser.finished(best)]
        elif best is not free:
            best = self._after_swaps(best)
        if best is not free or not self._weighted:
            while better := next((choice for choice in self._restarts(best) if choice.beats(best)), None):
                best = better
        if count > 1:
            self._swaps_of(best, _NONE, len(self._pool))
        others = (
            choice
            for choice in self._found.values()
            if choice.families != best.families and not choice.uncovered
        )
        finished: dict[FamilySet, ScoredEnsemble] = {}
        for choice in [best, *sorted(others, key=lambda choice: -choice.score)][: _RUNNERS_UP * count]:
            if len(finished) < count:
                final = self._chooser.finished(choice)
                finished.setdefault(final.families, final)
        return list(finished.values())

    def _worth_its_time(self, fitting: ScoredEnsemble) -> ScoredEnsemble:
        """Searches for the best ensemble under a penalty for run time.

        It searches both down from a large ensemble and up from the best single family.
        """
        lone = (self._chooser.among(self._required | {family}) for family in sorted(self._pool))
        starts = (self._chooser.pruned(fitting), max(lone, key=_SCORE))
        return max((self._after_swaps(self._keep(start)) for start in starts), key=_SCORE)

    def _effort(self) -> int:
        return sum(len(objective.asked) for objective in self._objectives)

    def _keep(self, choice: ScoredEnsemble) -> ScoredEnsemble:
        """Returns the ensemble, and shortlists it if it is the best so far with these families."""
        if choice.beats(self._found.setdefault(choice.families, choice)):
            self._found[choice.families] = choice
        return choice

    def _shrink_to_fit(self, choice: ScoredEnsemble, kept: FamilySet) -> ScoredEnsemble:
        """Drops families or decode groups until the ensemble fits its budget.

        Each step drops the one that loses least score for the cost that it frees.
        """
        while not self._budget.fits(chosen := choice.families):
            excess, rates = self._budget.overrun_size(chosen), {}
            self._chooser.score_drops(choice, chosen - kept)
            for dropped in self._droppable(chosen, kept):
                loss = choice.score - self._chooser.less(choice, dropped).score
                rates[dropped] = loss / max(excess - self._budget.overrun_size(chosen - dropped), 1e-9)
            first, *others = sorted(rates, key=rates.__getitem__)
            for more in others[
                : len(chosen) // _BULK_DROP_RATIO - 1 if len(chosen) > _BULK_DROP_RATIO else 0
            ]:
                if (
                    self._budget.overrun_size(chosen - first - more or chosen) < excess / 3
                    or first | more == chosen
                ):
                    break
                first |= more
            choice = self._chooser.less(choice, first, refit=True)
        return self._keep(choice)

    def _droppable(self, chosen: FamilySet, kept: FamilySet) -> list[FamilySet]:
        groups: dict[str, set[int]] = defaultdict(set)
        for family in sorted(chosen):
            groups[self._budget.prices.groups[family]].add(family)
        sets = [*(frozenset([family]) for family in sorted(chosen)), *map(frozenset, groups.values())]
        return [dropped for dropped in dict.fromkeys(sets) if not dropped & kept and dropped != chosen]

    def _gains(self, choice: ScoredEnsemble, outsiders: Sequence[int]) -> dict[int, float]:
        gains = dict.fromkeys(outsiders, 0.0)
        for objective, roster in zip(self._objectives, choice.rosters, strict=True):
            now, scores = objective(roster), objective.additions([(roster, outsiders)]).values()
            for family, score in zip(outsiders, scores, strict=True):
                # A finding need not use the family, so a loss there only breaks ties.
                gains[family] += max(score - now, (score - now) / 100)
        return gains

    def _outsiders(self, choice: ScoredEnsemble, barred: FamilySet) -> list[int]:
        """Returns the unchosen families, best first, alternating between added score and standalone score."""
        outsiders = sorted(self._pool - choice.families - barred)
        added = self._gains(choice, outsiders)
        alone = {family: sum(objective((family,)) for objective in self._objectives) for family in outsiders}
        price = {f: self._budget.auc_per_hour * self._budget.prices.own_minutes[f] / 60 for f in outsiders}
        net = ({family: merit[family] - price[family] for family in outsiders} for merit in (added, alone))
        orders = (sorted(outsiders, key=merit.__getitem__, reverse=True) for merit in net)
        return list(dict.fromkeys(family for pair in zip(*orders, strict=True) for family in pair))

    def _swaps_of(
        self, choice: ScoredEnsemble, barred: FamilySet, breadth: int
    ) -> list[tuple[ScoredEnsemble, FamilySet]]:
        """Scores each way to drop at most one family and add at most one.

        Returns (ensemble, families), best first.
        """
        chosen, outsiders = choice.families, self._outsiders(choice, barred)
        trades = []
        for dropped in [_NONE, *(frozenset([family]) for family in sorted(chosen - self._required))]:
            rest = chosen - dropped
            buys = list(islice(self._budget.beside(rest, outsiders), breadth))
            rosters = self._chooser.dropped(choice, dropped, refit=False)
            if rest:
                trades.append((self._keep(self._chooser.choice(rosters)), rest))
            columns = []
            for objective, roster in zip(self._objectives, rosters, strict=True):
                now = objective(roster) if roster and len(rosters) > 1 else -math.inf
                scores = objective.additions([(roster, buys)]).items()
                columns.append([grown if score > now else roster for grown, score in scores])
            for family, grown in zip(buys, zip(*columns, strict=True), strict=True):
                trades.append((self._keep(self._chooser.choice(grown)), rest | {family}))
        return sorted(trades, key=lambda trade: -trade[0].score)

    def _after_swaps(self, choice: ScoredEnsemble, barred: FamilySet = _NONE) -> ScoredEnsemble:
        """Applies the best swaps until none helps.

        Results are cached, as restarts often revisit an ensemble.
        """
        if (choice, barred) not in self._ends:
            trades = self._swaps_of(choice, barred, _SHORTLIST)[:_TRIES]
            settled = (self._keep(self._chooser.settled(trade.rosters, paid)) for trade, paid in trades)
            better = next((other for other in settled if other.beats(choice)), None)
            self._ends[choice, barred] = self._after_swaps(better, barred) if better else choice
        return self._ends[choice, barred]

    def _restarts(self, best: ScoredEnsemble) -> Iterator[ScoredEnsemble]:
        """Yields ensembles that a single swap cannot reach.

        One such move exchanges one expensive family for several cheap ones.
        """
        chosen = best.families
        barrings = self._droppable(chosen, self._required) or [chosen - self._required]
        for barred, forced in zip_longest(barrings, self._outsiders(best, _NONE)):
            if self._effort() > self._effort_limit:
                return
            if barred and (rest := self._pool - barred):
                without_it = self._without(best, barred, rest)
                yield self._after_swaps(self._refilled(without_it, barred))
                yield self._after_swaps(self._after_swaps(without_it, barred))
            if forced is not None:
                grown = self._chooser.choice([tuple(sorted((*roster, forced))) for roster in best.rosters])
                shrunk = self._shrink_to_fit(grown, self._required | {forced})
                yield self._after_swaps(self._keep(self._chooser.settled(shrunk.rosters, shrunk.families)))
        for pair in map(frozenset, combinations(sorted(chosen - self._required), 2)):
            if self._effort() <= self._effort_limit and pair != chosen:
                yield self._after_swaps(self._refilled(self._without(best, pair, self._pool - pair), pair))

    def _refilled(self, choice: ScoredEnsemble, barred: FamilySet) -> ScoredEnsemble:
        """Greedily adds the family with the most gain per minute, until nothing more fits or helps."""
        while buys := list(
            self._budget.beside(choice.families, sorted(self._pool - choice.families - barred))
        ):
            gains, minutes = self._gains(choice, buys), self._budget.prices.own_minutes
            bought = max(buys, key=lambda family: gains[family] / minutes[family])
            grown = self._keep(self._chooser.settled(choice.rosters, choice.families | {bought}))
            if not grown.beats(choice):
                break
            choice = grown
        return choice

    def _without(self, choice: ScoredEnsemble, barred: FamilySet, rest: FamilySet) -> ScoredEnsemble:
        if choice.families - barred:
            return self._keep(self._chooser.less(choice, barred, refit=True))
        return self._shrink_to_fit(self._chooser.among(rest), self._required)
