"""One candidate ensemble of the search, and the last step that every one goes through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from kneec.oof.selection.budget import FamilySet
from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.local_search import MIN_GAIN


@dataclass(frozen=True)
class ScoredEnsemble:
    """A roster for each objective, and the sum of their scores less any penalty for the planned time."""

    rosters: tuple[Roster, ...]
    score: float
    uncovered: int = 0
    """The number of findings that have no family. Each of them is penalised in `score` too."""

    @cached_property
    def families(self) -> FamilySet:
        return frozenset().union(*self.rosters)

    def beats(self, other: "ScoredEnsemble") -> bool:
        return self.score > other.score + MIN_GAIN


def pruned(
    choice: ScoredEnsemble,
    required: FamilySet,
    without_each: Callable[[ScoredEnsemble, FamilySet], Mapping[int, ScoredEnsemble]],
) -> ScoredEnsemble:
    """Drops the families that add nothing to the penalised score, the most harmful first.

    `without_each` gives, for each of some families, the choice without it.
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
