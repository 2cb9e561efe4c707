"""The function that the ensemble search maximises: the primary score on the studies used for fitting."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, LabelMatrix
from kneec.oof.selection.candidates import Additions, FindingScorer, Roster, SearchValues


class Objective:
    """Scores rosters on some findings, giving their share of the primary score. Scores are cached.

    If there are specialists, `predictors` lists the families that predict each finding. A roster loses a
    whole point for each finding that it leaves uncovered, which no gain in AUC can make up for.
    """

    def __init__(self, scorers: Sequence[FindingScorer], predictors: Iterable[frozenset[int]] = ()) -> None:
        self._predictors = Counter(predictors)
        self._usable = frozenset().union(*self._predictors)
        self.weight = sum(scorer.weight for scorer in scorers)
        self.asked: set[Roster] = set()
        """The rosters that the current search asked for. Their count measures its effort, cached or not."""
        self.scorers = scorers
        self._memo: dict[Roster, float] = {(): -self.uncovered(())}

    def uncovered(self, roster: Roster) -> int:
        """Returns how many of the objective's findings no family of the roster predicts."""
        return sum(count for families, count in self._predictors.items() if families.isdisjoint(roster))

    def usable(self, families: Iterable[int]) -> Roster:
        """Returns those of the families that predict at least one of the objective's findings."""
        return tuple(filter(self._usable.__contains__, families) if self._usable else families)

    def additions(self, candidates: Sequence[Additions]) -> dict[Roster, float]:
        """Scores each base roster with each of its extra families added, and returns the scores by roster."""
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
        """Returns the score of each non-empty roster."""
        return self.additions([(roster[:-1], roster[-1:]) for roster in rosters if roster])

    def __call__(self, roster: Roster) -> float:
        return self._memo[roster] if roster in self._memo else self.scores([roster])[roster]


def finding_scorers(
    values: Sequence[SearchValues], references: Sequence[LabelMatrix], rows: NDArray[np.bool_]
) -> dict[int, FindingScorer]:
    """Returns an AUC scorer for each finding that has both positives and negatives in these rows.

    A scorer sees only the labels of these rows.

    """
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
