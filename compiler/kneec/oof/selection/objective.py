"""What the search maximises: the primary score on the rows that it may see."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, Labels
from kneec.oof.selection.candidates import Additions, FindingScorer, Roster, Values


class Objective:
    """The part of the primary score that one roster answers for. No candidate is scored twice."""

    def __init__(self, scorers: Sequence[FindingScorer]) -> None:
        self.weight = sum(scorer.weight for scorer in scorers)
        self.asked: set[Roster] = set()
        """The measure of one search's effort, whatever an earlier search has left in the memo."""
        self.scorers = scorers
        self._memo: dict[Roster, float] = {}

    def additions(self, candidates: Sequence[Additions]) -> dict[Roster, float]:
        wanted: dict[Roster, None] = {}
        fresh: list[Roster] = []
        work: list[Additions] = []
        for base, extras in candidates:
            unknown = []
            for extra in extras:
                roster = tuple(sorted((*base, extra)))
                if roster not in self._memo and roster not in wanted:
                    fresh.append(roster)
                    unknown.append(extra)
                wanted[roster] = None
            if unknown:
                work.append((base, unknown))
        if work:
            scores = reduce(np.add, (scorer.scores(work) for scorer in self.scorers))
            self._memo.update(zip(fresh, scores.tolist(), strict=True))
        self.asked.update(wanted)
        return {roster: self._memo[roster] for roster in wanted}

    def scores(self, rosters: Sequence[Roster]) -> dict[Roster, float]:
        return self.additions([(roster[:-1], roster[-1:]) for roster in rosters if roster])

    def __call__(self, roster: Roster) -> float:
        return self._memo[roster] if roster in self._memo else self.scores([roster])[roster]


def finding_scorers(
    values: Sequence[Values], references: Sequence[Labels], rows: NDArray[np.bool_]
) -> dict[int, FindingScorer]:
    """For each finding that has both classes among these rows. They are given no other row's labels."""
    labels = np.stack([reference[rows] for reference in references])
    defined = (labels == POSITIVE).any(axis=1) & (labels == NEGATIVE).any(axis=1)
    shares = 1 / np.maximum(defined.sum(axis=1) * defined.any(axis=1).sum(), 1)
    return {
        finding: FindingScorer(
            values[finding].compress(rows, axis=1), labels[used, :, finding], shares[used].tolist()
        )
        for finding, used in enumerate(defined.T)
        if used.any()
    }
