"""Improves one roster by hill climbing, among families whose cost is already accepted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import combinations, filterfalse

from kneec.oof.selection.candidates import Roster
from kneec.oof.selection.objective import Objective

UNITS = 25
"""The most equal parts into which a weighted roster divides its weight."""
MIN_GAIN = 1e-6
"""The smallest gain in AUC that counts as an improvement."""
_MAX_EXHAUSTIVE = 6  # With at most this many families, every subset is tried.
_SWAPS = 160
_PROMISING = 12


def without(roster: Roster, families: Collection[int]) -> Roster:
    """Returns the roster with these families removed."""
    return tuple(filterfalse(families.__contains__, roster))


def best_of(scores: dict[Roster, float]) -> Roster:
    """Returns the roster with the highest score."""
    return max(scores, key=scores.__getitem__)


@dataclass(frozen=True)
class LocalSearch:
    """Hill climbing for one objective. Every roster that it returns keeps the `required` families."""

    objective: Objective
    required: Roster
    weighted: bool
    _best_subsets: dict[Roster, Roster] = field(default_factory=dict)

    def improve(self, roster: Roster, allowed: Sequence[int]) -> Roster:
        """Adds, drops and swaps allowed families until no such move raises the score."""
        roster, allowed = self.objective.usable(roster), self.objective.usable(allowed)
        if not allowed:
            return roster
        roster = roster or self.required or best_of(self.objective.additions([((), allowed)]))
        if self.weighted:
            return self._grow(roster, allowed)
        if len(allowed) <= _MAX_EXHAUSTIVE:
            return self._better(roster, self._best_subset(tuple(allowed))) or roster
        while True:
            if len(allowed) > 2 * _PROMISING:
                roster = self._add_promising(roster, allowed)
            drops = self.objective.scores(self._drops(roster))
            better = self._better(roster, drops | self._additions([roster], allowed))
            better = better or self._better(roster, self._swaps(roster, drops, allowed))
            if not better:
                return roster
            roster = better

    def _best_subset(self, allowed: Roster) -> dict[Roster, float]:
        if allowed not in self._best_subsets:
            subsets = (subset for size in range(len(allowed)) for subset in combinations(allowed, size + 1))
            scores = self.objective.scores(list(filter(set(self.required).issubset, subsets)))
            self._best_subsets[allowed] = best_of(scores)
        return {self._best_subsets[allowed]: self.objective(self._best_subsets[allowed])}

    def _add_promising(self, roster: Roster, allowed: Sequence[int]) -> Roster:
        """Greedily adds families from a shortlist of the best first additions.

        The shortlist saves time when the pool is large.
        """
        outsiders = [family for family in allowed if family not in roster]
        gains = dict(zip(outsiders, self._additions([roster], outsiders).values(), strict=True))
        promising = sorted(outsiders, key=lambda family: -gains[family])[:_PROMISING]
        while better := self._better(roster, self._additions([roster], promising)):
            roster = better
        return roster

    def _grow(self, roster: Roster, allowed: Sequence[int]) -> Roster:
        """Greedily adds equal parts of weight up to `UNITS`, and returns the best roster seen.

        It continues even when an addition lowers the score.
        """
        best = roster
        while len(roster) < UNITS:
            roster = best_of(self._additions([roster], allowed))
            best = self._better(best, {roster: self.objective(roster)}) or best
        return best

    def _better(self, roster: Roster, scores: dict[Roster, float]) -> Roster | None:
        if (
            scores
            and scores[best := best_of(scores)] > self.objective(roster) + MIN_GAIN * self.objective.weight
        ):
            return best
        return None

    def _additions(self, bases: Sequence[Roster], allowed: Sequence[int]) -> dict[Roster, float]:
        return self.objective.additions(
            [(base, allowed if self.weighted else [f for f in allowed if f not in base]) for base in bases]
        )

    def _drops(self, roster: Roster) -> list[Roster]:
        return [without(roster, [family]) for family in roster if family not in self.required]

    def _swaps(
        self, roster: Roster, drops: dict[Roster, float], allowed: Sequence[int]
    ) -> dict[Roster, float]:
        """Scores swaps of one family for another.

        In a large pool only the least useful ones are swapped out.
        """
        bases = sorted(self._drops(roster), key=lambda base: -drops.get(base, 0))
        return self._additions(bases[: max(_SWAPS // len(allowed), 2)], allowed)
