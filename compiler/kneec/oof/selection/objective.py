"""What the search maximises: the primary score on the rows that it may see."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, LabelMatrix
from kneec.oof.selection.candidates import Additions, FindingScorer, Roster, SearchValues


class Objective:
    """The part of the primary score that one roster answers for. No candidate is scored twice.

    Where there are specialists, `predictors` has the families that predict each of its findings. A roster
    loses a whole point for each finding that it leaves uncovered, which no AUC can make up for.
    """

    def __init__(self, scorers: Sequence[FindingScorer], predictors: Iterable[frozenset[int]] = ()) -> None:
        self._predictors = Counter(predictors)
        self._usable = frozenset().union(*self._predictors)
        self.weight = sum(scorer.weight for scorer in scorers)
        self.asked: set[Roster] = set()
        """The measure of one search's effort, whatever an earlier search has left in the memo."""
        self.scorers = scorers
        self._memo: dict[Roster, float] = {(): -self.uncovered(())}

    def uncovered(self, roster: Roster) -> int:
        """The number of its findings that no family of the roster predicts."""
        return sum(count for families, count in self._predictors.items() if families.isdisjoint(roster))

    def usable(self, families: Iterable[int]) -> Roster:
        """Those of the families that predict one of its findings."""
        return tuple(filter(self._usable.__contains__, families) if self._usable else families)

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
            scores = sum((scorer.scores(work) for scorer in self.scorers), np.zeros(len(fresh)))
            if self._predictors:
                scores -= np.array(list(map(self.uncovered, fresh)))
            self._memo.update(zip(fresh, scores.tolist(), strict=True))
        self.asked.update(wanted)
        return {roster: self._memo[roster] for roster in wanted}

    def scores(self, rosters: Sequence[Roster]) -> dict[Roster, float]:
        return self.additions([(roster[:-1], roster[-1:]) for roster in rosters if roster])

    def __call__(self, roster: Roster) -> float:
        return self._memo[roster] if roster in self._memo else self.scores([roster])[roster]


def finding_scorers(
    values: Sequence[SearchValues], references: Sequence[LabelMatrix], rows: NDArray[np.bool_]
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
