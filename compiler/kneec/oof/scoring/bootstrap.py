"""Paired bootstrap intervals for a signed sum of scores. All arms see the same resampled studies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneec.oof.bank.tables import NEGATIVE, POSITIVE, LabelMatrix
from kneec.oof.scoring.auc import Aucs, auc_table, mean_defined, primary_of
from kneec_runtime.blend import Scores

RESAMPLES = 2000
_CELLS = 2**19  # draws held at once, few enough to stay in the cache
_WORD = np.uint64

DrawCounts = NDArray[np.uint16] | NDArray[np.uint32]


@dataclass(frozen=True)
class Interval:
    """A difference in AUC and its 95% percentile interval."""

    delta: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        return f"{self.delta:+.4f} [{self.low:+.4f}, {self.high:+.4f}]"


@dataclass(frozen=True)
class Contrast:
    """A difference in AUC with its bootstrap interval, overall and for each finding."""

    primary: Interval
    findings: tuple[Interval | None, ...]
    """Each finding's difference, averaged over the references.

    None if it has one class or an arm lacks it.
    """


def paired_contrast(
    arms: Sequence[tuple[float, Scores]],
    references: Sequence[LabelMatrix],
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Contrast:
    """Bootstraps a weighted sum of primary scores, such as new minus old.

    Each arm is one term of the sum, as (coefficient, predictions).

    Only the findings that all arms predict are counted.
    """
    point = np.sum([sign * auc_table(scores, references) for sign, scores in arms], axis=0)
    resampled = resampled_sums(arms, references, resamples, seed)
    resampled[np.isnan(point)] = np.nan
    findings = zip(mean_defined(point), mean_defined(resampled), strict=True)
    return Contrast(
        _interval(float(primary_of(point)), primary_of(resampled)),
        tuple(None if np.isnan(delta) else _interval(float(delta), sums) for delta, sums in findings),
    )


def _interval(delta: float, resampled: Aucs) -> Interval:
    defined = resampled[~np.isnan(resampled)]
    low, high = np.percentile(defined, [2.5, 97.5]).tolist() if defined.size else (-1.0, 1.0)
    return Interval(delta, low, high)


def resampled_sums(
    arms: Sequence[tuple[float, Scores]], references: Sequence[LabelMatrix], resamples: int, seed: int
) -> Aucs:
    """Returns the arms' weighted sum of AUCs in each resample, as [reference, finding, resample].

    A resample only reweights the studies, so each column is sorted just once.
    """
    studies, findings = references[0].shape
    orders = [
        (row, column, sign, _SortedFinding(scores[:, column], labels[:, column]))
        for row, labels in enumerate(references)
        for column in range(findings)
        for sign, scores in arms
    ]
    parts = []
    for counts in _draws(studies, resamples, seed):
        sums = np.zeros((len(references), findings, counts.shape[1]))
        for row, column, sign, order in orders:
            sums[row, column] += sign * order.aucs(counts)
        parts.append(sums)
    return np.concatenate(parts, axis=-1)[..., :resamples]


def _draws(studies: int, resamples: int, seed: int) -> Iterator[DrawCounts]:
    """Yields how often each study is drawn, as [study, resample], for a few resamples at a time."""
    random = np.random.default_rng(seed)
    width = 4 * max(min(_CELLS // studies, resamples + 3) // 4, 4)
    for _ in range(0, resamples, width):
        drawn = random.integers(studies, size=(width, studies))
        counts = np.array([np.bincount(row, minlength=studies) for row in drawn]).T
        yield counts.astype(np.uint16, order="C") if studies < 2**16 else counts.astype(np.uint32, order="C")


class _SortedFinding:
    """One finding's studies in order of score, from which the AUC of any resample follows without sorting."""

    def __init__(self, scores: Scores, labels: LabelMatrix) -> None:
        order = np.argsort(scores)
        self._positives = order[labels[order] == POSITIVE]
        self._negatives = order[labels[order] == NEGATIVE]
        below, up_to = (
            scores[self._negatives].searchsorted(scores[self._positives], side) for side in ("left", "right")
        )
        self._edges = [below] if np.array_equal(below, up_to) else [below, up_to]

    def aucs(self, counts: DrawCounts) -> Aucs:
        running = np.zeros((len(self._negatives) + 1, counts.shape[1]), counts.dtype)
        # The counts cannot overflow their own bits, so one 64-bit addition sums several resamples.
        np.cumsum(counts.take(self._negatives, axis=0).view(_WORD), axis=0, out=running[1:].view(_WORD))
        positives = counts.take(self._positives, axis=0)
        wide = np.uint32 if counts.dtype == np.uint16 else np.uint64
        right = [np.einsum("ij,ij->j", positives, running.take(e, axis=0), dtype=wide) for e in self._edges]
        pairs = np.einsum("ij->j", positives.view(_WORD)).view(counts.dtype) * running[-1].astype(np.float64)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.mean(right, axis=0) / pairs)
