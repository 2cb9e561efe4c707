"""Turns rosters into scored choices, and takes families out of them. The search decides which to try."""

from collections.abc import Iterable, Sequence

from kneec.oof.selection.budget import Budget, FamilySet
from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.choice import ScoredEnsemble, pruned
from kneec.oof.selection.local_search import LocalSearch, without
from kneec.oof.selection.objective import Objective
from kneec.oof.selection.smoothing import smoothed


class EnsembleEditor:
    def __init__(
        self, objectives: Sequence[Objective], budget: Budget, required: FamilySet, weighted: bool
    ) -> None:
        self._objectives = objectives
        self._searches = [LocalSearch(each, each.usable(sorted(required)), weighted) for each in objectives]
        self._budget, self._required, self._weighted = budget, required, weighted

    def choice(self, rosters: Iterable[Roster]) -> ScoredEnsemble:
        """A specialist is left out of the rosters of the findings that it lacks."""
        pairs = [(each, each.usable(roster)) for each, roster in zip(self._objectives, rosters, strict=True)]
        own = tuple(roster for _, roster in pairs)
        score = sum(objective(roster) for objective, roster in pairs)
        uncovered = sum(objective.uncovered(roster) for objective, roster in pairs)
        if rate := self._budget.auc_per_hour:
            # An uncovered finding also costs more than any saving of time could bring.
            score -= (
                self._budget.time_penalty(frozenset().union(*own)) + uncovered * rate * self._budget.cap / 60
            )
        return ScoredEnsemble(own, score, uncovered)

    def settled(self, rosters: Sequence[Roster], allowed: FamilySet) -> ScoredEnsemble:
        """With each roster improved among the allowed families."""
        order = sorted(allowed)
        return self.choice(
            c.improve(roster, order) for c, roster in zip(self._searches, rosters, strict=True)
        )

    def among(self, allowed: FamilySet) -> ScoredEnsemble:
        """The rosters that these families give from scratch."""
        return self.settled([()] * len(self._objectives), allowed)

    def dropped(self, choice: ScoredEnsemble, dropped: FamilySet, *, refit: bool) -> list[Roster]:
        """A roster that loses a family is fitted again if asked, or if nothing is left of it."""
        allowed = sorted(choice.families - dropped)
        rosters = []
        for search, roster in zip(self._searches, choice.rosters, strict=True):
            rest = roster if dropped.isdisjoint(roster) else without(roster, dropped)
            rosters.append(
                search.improve(rest, allowed) if allowed and rest != roster and (refit or not rest) else rest
            )
        return rosters

    def less(self, choice: ScoredEnsemble, dropped: FamilySet, *, refit: bool = False) -> ScoredEnsemble:
        return self.choice(self.dropped(choice, dropped, refit=refit))

    def score_drops(self, choice: ScoredEnsemble, families: FamilySet) -> None:
        """Scores each roster without each of these families in one batch, which is the fastest way."""
        for objective, roster in zip(self._objectives, choice.rosters, strict=True):
            objective.scores([without(roster, [family]) for family in families.intersection(roster)])

    def pruned(self, choice: ScoredEnsemble) -> ScoredEnsemble:
        """Without the families that do not earn their place."""
        return pruned(choice, self._required, self._without_each)

    def finished(self, choice: ScoredEnsemble) -> ScoredEnsemble:
        """With its weights smoothed, and then pruned."""
        if self._weighted:
            paid = sorted(choice.families)
            choice = self.choice(
                smoothed(c.objective, roster, list(c.objective.usable(paid)), c.required)
                if c.objective.scorers
                else roster
                for c, roster in zip(self._searches, choice.rosters, strict=True)
            )
        return self.pruned(choice)

    def _without_each(self, choice: ScoredEnsemble, families: FamilySet) -> dict[int, ScoredEnsemble]:
        self.score_drops(choice, families)
        return {family: self.less(choice, frozenset([family])) for family in sorted(families)}
