"""One candidate ensemble of the search, and the last step that every one goes through."""

from collections.abc import Callable
from dataclasses import dataclass

from kneec.oof.selection.budget import Families
from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.climb import GAIN


@dataclass(frozen=True)
class Choice:
    """A roster for each objective, and the sum of their scores."""

    rosters: tuple[Roster, ...]
    score: float

    @property
    def families(self) -> Families:
        return frozenset().union(*self.rosters)

    def beats(self, other: "Choice") -> bool:
        return self.score > other.score + GAIN


def pruned(choice: Choice, required: Families, without: Callable[[Choice, int], Choice]) -> Choice:
    """Drops the families that cost minutes and add nothing to the score, the most harmful first."""
    while len(choice.families) > 1:
        before = choice
        scores = {family: without(choice, family).score for family in sorted(choice.families - required)}
        for family in sorted(scores, key=lambda family: -scores[family]):
            if choice.families - {family} and not choice.beats(smaller := without(choice, family)):
                choice = smaller
        if choice.families == before.families:
            break
    return choice
