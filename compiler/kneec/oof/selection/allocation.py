"""Divides the available minutes among families, given each family's score at several window counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneec.oof.selection.budget import FamilySet
from kneec.oof.selection.local_search import MIN_GAIN

_STANDARD_ERRORS = 2

ScoreCurve = NDArray[np.float64]
StepTest = Callable[[FamilySet, FamilySet, float], bool]
"""Decides whether to move from one set of variants to another, given the expected gain in score."""


@dataclass(frozen=True)
class WindowOptions:
    """The window counts that one family can run at, ascending.

    Families that share an encoder have one together.
    """

    counts: list[int]
    by_count: list[FamilySet]
    """For each count, the variants of the families at that count."""
    minutes: list[float]
    own: int
    """The index of the catalog's window count for these families, or of the largest if they differ."""


def cautious_gains(option: WindowOptions, scores: ScoreCurve) -> ScoreCurve:
    """Returns a conservative estimate of each count's gain over the catalog's, from [finding, count] scores.

    Each gain is moved halfway to what its two neighbours predict, on the scale of 1 / count by which sampling
    error falls. Two standard errors are then subtracted, estimated from how much the findings disagree.
    """
    gains = scores - scores[:, [option.own]]
    gains = gains[gains.any(axis=1)]
    inverse = 1 / np.maximum(option.counts, 1)  # a model without windows has the single count 0
    share = (inverse[1:-1] - inverse[:-2]) / (inverse[2:] - inverse[:-2])
    gains[:, 1:-1] = (gains[:, 1:-1] + (1 - share) * gains[:, :-2] + share * gains[:, 2:]) / 2
    gains[:, option.own] = 0
    errors = gains.std(axis=0, ddof=1) * np.sqrt(len(gains)) if len(gains) > 1 else 0
    cautious: ScoreCurve = gains.sum(axis=0) - _STANDARD_ERRORS * errors
    # The best of many counts is often a lucky one, so beating the own count takes twice that margin.
    doubly_cautious: ScoreCurve = cautious - _STANDARD_ERRORS * errors
    # Not nested in one expression, whose overloads would take mypy minutes to resolve.
    ceiling: ScoreCurve = doubly_cautious.clip(min=0)
    lowest: ScoreCurve = np.minimum(cautious, ceiling)
    return lowest


def allocate(options: Sequence[WindowOptions], curves: Sequence[ScoreCurve], is_taken: StepTest) -> FamilySet:
    """Chooses each family's number of windows greedily.

    Every family starts at its fewest windows. Each step takes the increase that gains most per minute.
    """
    scores = np.full((len(options), max(map(len, curves))), -np.inf)
    minutes = np.zeros(scores.shape)
    for row, (option, curve) in enumerate(zip(options, curves, strict=True)):
        scores[row, : len(curve)], minutes[row, : len(curve)] = curve, option.minutes
    rows, places = np.arange(len(options)), np.zeros(len(options), np.intp)
    chosen = frozenset().union(*(option.by_count[0] for option in options))
    while True:
        gains = scores - scores[rows, places, None]
        rates = np.where(gains > MIN_GAIN, gains, 0) / np.maximum(minutes - minutes[rows, places, None], 1e-9)
        row, place = divmod(int(rates.argmax()), rates.shape[1])
        if not rates[row, place]:
            return chosen
        raised = chosen - options[row].by_count[places[row]] | options[row].by_count[place]
        if is_taken(chosen, raised, gains[row, place]):
            chosen, places[row] = raised, place
            scores[row, :place] = -np.inf
        else:
            scores[row, place:] = -np.inf
