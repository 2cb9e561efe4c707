"""Defines the scored ensemble that the search works on, and prunes families that add nothing to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from kneec.oof.selection.budget import FamilySet
from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.local_search import MIN_GAIN


@dataclass(frozen=True)
class ScoredEnsemble:
    """One candidate of the search: a roster for each objective, and their total score minus any penalties."""

    rosters: tuple[Roster, ...]
    score: float
    uncovered: int = 0
    """The number of findings that have no family. Each of them is penalised in `score` too."""

    @cached_property
    def families(self) -> FamilySet:
        return frozenset().union(*self.rosters)

    def beats(self, other: "ScoredEnsemble") -> bool:
        """Whether its score is higher than the other's by more than rounding noise."""
        return self.score > other.score + MIN_GAIN


def pruned(
    choice: ScoredEnsemble,
    required: FamilySet,
    without_each: Callable[[ScoredEnsemble, FamilySet], Mapping[int, ScoredEnsemble]],
) -> ScoredEnsemble:
    """Removes the families that add nothing to the penalised score, the most harmful first.

    `without_each` returns, for each of the given families, the ensemble without that family.
    """
    while len(choice.families) > 1:
        smaller = without_each(choice, choice.families - required)
        useless = [family for family in smaller if not choice.beats(smaller[family])]
        if not useless:
            break
        for family in sorted(useless, key=lambda family: (-smaller[family].score, family)):
            if choice.families - {family}:
                rest = without_each(choice, frozenset([family]))[family]
                choice = choice if choice.beats(rest) else rest
    return choice
