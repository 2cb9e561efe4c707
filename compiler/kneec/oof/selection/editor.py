"""The search's operations on a candidate ensemble: scoring it, improving it and removing families."""

from collections.abc import Iterable, Sequence

from kneec.oof.selection.budget import Budget, FamilySet
from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.choice import ScoredEnsemble, pruned
from kneec.oof.selection.local_search import LocalSearch, without
from kneec.oof.selection.objective import Objective
from kneec.oof.selection.smoothing import smoothed


class EnsembleEditor:
    """Builds and edits scored ensembles for one budget. `Search` decides which edits to try."""

    def __init__(
        self, objectives: Sequence[Objective], budget: Budget, required: FamilySet, weighted: bool
    ) -> None:
        self._objectives = objectives
        self._searches = [LocalSearch(each, each.usable(sorted(required)), weighted) for each in objectives]
        self._budget, self._required, self._weighted = budget, required, weighted

    def choice(self, rosters: Iterable[Roster]) -> ScoredEnsemble:
        """Scores one roster for each objective.

        A specialist is left out of the findings that it does not predict.
        """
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
        """Improves each roster by local search among the allowed families, and scores the result."""
        order = sorted(allowed)
        return self.choice(
            c.improve(roster, order) for c, roster in zip(self._searches, rosters, strict=True)
        )

    def among(self, allowed: FamilySet) -> ScoredEnsemble:
        """Builds an ensemble from scratch out of the allowed families."""
        return self.settled([()] * len(self._objectives), allowed)

    def dropped(self, choice: ScoredEnsemble, dropped: FamilySet, *, refit: bool) -> list[Roster]:
        """Returns the rosters without these families.

        One is fitted again if `refit` is set or it became empty.
        """
        allowed = sorted(choice.families - dropped)
        rosters = []
        for search, roster in zip(self._searches, choice.rosters, strict=True):
            rest = roster if dropped.isdisjoint(roster) else without(roster, dropped)
            rosters.append(
                search.improve(rest, allowed) if allowed and rest != roster and (refit or not rest) else rest
            )
        return rosters

    def less(self, choice: ScoredEnsemble, dropped: FamilySet, *, refit: bool = False) -> ScoredEnsemble:
        """Returns the scored ensemble without these families."""
        return self.choice(self.dropped(choice, dropped, refit=refit))

    def score_drops(self, choice: ScoredEnsemble, families: FamilySet) -> None:
        """Caches the score of each roster without each of these families, in one batch for speed."""
        for objective, roster in zip(self._objectives, choice.rosters, strict=True):
            objective.scores([without(roster, [family]) for family in families.intersection(roster)])

    def pruned(self, choice: ScoredEnsemble) -> ScoredEnsemble:
        """Returns the ensemble without the families that add nothing to its score."""
        return pruned(choice, self._required, self._without_each)

    def finished(self, choice: ScoredEnsemble) -> ScoredEnsemble:
        """Returns the ensemble in its final form, with its weights smoothed and useless families removed."""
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
