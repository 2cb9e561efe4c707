"""Compares what the kernel predicted with a table, and decides whether the two are the same model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from kneec.workflows.verify.running import KernelOutput
from kneec.workflows.verify.targets import VerificationTarget
from kneec_runtime.blend import Scores, submission_scores
from kneec_runtime.plan import Plan
from kneec_runtime.tables.cells import NO_FOLD

Verdict = Literal["pass", "mismatch", "inconclusive"]

MIN_SPREAD = 1e-4
"""Predictions that vary less than this from study to study cannot tell one model from another."""
MAX_ERROR_SHARE = 0.1
"""To pass, the typical difference must also be at most this share of the variation between studies."""
_MAX_ERROR_SHARE_BY_ORDER = 0.01
_MIN_ORDERED_PAIRS = 48
_MAX_SWAPPED_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class PredictionComparison:
    """The kernel's predictions and a table's for the same studies. Each array has one row per study."""

    studies: Sequence[str]
    kernel: Scores
    expected: Scores
    members: Sequence[tuple[str, ...]]
    """For each study, the members whose predictions make the kernel's row."""
    folds: NDArray[np.int64]
    spread: Scores
    """For each study, the standard deviation of the predictions in its fold."""
    tolerance: float
    by_order: Literal["fold", "table"] | None = None
    """Set for a table of ranks, to say whether it ranks within folds or as a whole.

    Only order is compared.
    """

    def of(self, rows: list[int]) -> Self:
        """Returns the comparison restricted to these rows."""
        return replace(
            self,
            studies=[self.studies[row] for row in rows],
            kernel=self.kernel[rows],
            expected=self.expected[rows],
            members=[self.members[row] for row in rows],
            folds=self.folds[rows],
            spread=self.spread[rows],
        )

    @cached_property
    def differences(self) -> Scores:
        """The absolute differences, as [study, finding].

        For ranks, how far a value must move to be in order.
        """
        if not self.by_order:
            return np.abs(self.kernel - self.expected)
        excess = np.where(self._is_below, self.kernel[:, None] - self.kernel[None], 0).clip(min=0) / 2
        return np.asarray(np.maximum(excess.max(axis=0, initial=0), excess.max(axis=1, initial=0)))

    @cached_property
    def _is_below(self) -> NDArray[np.bool_]:
        """[study, other study, finding]: whether the table ranks the first below the second."""
        comparable = (self.folds[:, None] == self.folds[None]) | (self.by_order == "table")
        return np.asarray((self.expected[:, None] < self.expected[None]) & comparable[..., None])

    @property
    def largest_difference(self) -> float:
        return float(self.differences.max(initial=0))

    @property
    def correlations(self) -> list[float | None]:
        """The Pearson correlation for each finding, or None where one side is constant."""
        pairs = zip(self.kernel.T, self.expected.T, strict=True)
        return [
            float(np.corrcoef(a, b)[0, 1]) if a.size and np.ptp(a) and np.ptp(b) else None for a, b in pairs
        ]

    @cached_property
    def doubt(self) -> str | None:
        """The reason why a match within the tolerance would prove nothing, or None if there is none."""
        if not self.studies or (self.by_order and self._is_below.sum() < _MIN_ORDERED_PAIRS):
            return "There are too few studies to compare."
        share = _MAX_ERROR_SHARE_BY_ORDER if self.by_order else MAX_ERROR_SHARE
        for fold in np.unique(self.folds):
            rows = self.folds == fold
            error, spread = root_mean_square(self.differences[rows]), self.spread[rows].min()
            if spread < MIN_SPREAD or error > share * spread:
                return (
                    f"The predictions vary by only {spread:.2g} from study to study, and differ from the "
                    f"table's by {error:.2g}, so another model might come as close."
                )
        return None

    @property
    def verdict(self) -> Verdict:
        if not self.largest_difference <= self.tolerance:  # also for NaN
            return "mismatch"
        return "inconclusive" if self.doubt else "pass"

    @property
    def passes(self) -> bool:
        return self.verdict == "pass"


def compare(target: VerificationTarget, output: KernelOutput, tolerance: float) -> PredictionComparison:
    """Compares the kernel's output with the target's table. The table's rounding is added to `tolerance`."""
    studies = [s for s in output.studies if s in target.members_of and s not in output.receipt.damage.failed]
    expected = target.table.values[[target.rows[study] for study in studies]]
    if not target.is_compared_by_order:
        tolerance += _rounding_error(target.table.values[:, target.findings])
    members = [target.members_of[study] for study in studies]
    kernel = np.empty_like(expected)
    if target.blend and studies:
        kernel = _blended(
            target.blend, output.of(members[0], studies), expected, tolerance, target.blends_ranks
        )
    for row, study in enumerate(() if target.blend else studies):
        values = output.of(members[row], [study])[:, 0]
        if target.takes_closest:
            errors = np.nanmax(np.abs([*values, values.mean(axis=0)] - expected[row]), axis=1)
            if (closest := int(errors.argmin())) < len(values):
                members[row], values = (members[row][closest],), values[[closest]]
        kernel[row] = values.mean(axis=0)
    folds = np.array([target.folds.get(study, NO_FOLD) for study in studies], np.int64)
    kernel, expected = kernel[:, target.findings], expected[:, target.findings]
    if target.is_compared_by_order:  # Ranks vary alike for any model, so the kernel's variation counts.
        spread = np.array([variation(kernel[folds == fold]) for fold in folds])
        within: Literal["fold", "table"] = "fold" if target.has_ranks_by_fold else "table"
        return PredictionComparison(studies, kernel, expected, members, folds, spread, tolerance, within)
    spread = np.array([variation(target.values_by_fold[fold]) for fold in folds.tolist()])
    return PredictionComparison(studies, kernel, expected, members, folds, spread, tolerance)


def root_mean_square(values: Scores) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def variation(values: Scores) -> float:
    """Returns how much [study, finding] values vary between studies: the RMS of each finding's deviation."""
    return root_mean_square(values.std(axis=0))


def _rounding_error(values: Scores) -> float:
    """Returns the largest error of rounding, if the values have four or fewer decimals, or else 0."""
    decimals = (count for count in range(1, 5) if np.allclose(values, values.round(count), rtol=0, atol=1e-7))
    return next((0.5 * 10.0**-count for count in decimals), 0.0)


def _blended(plan: Plan, predictions: Scores, expected: Scores, tolerance: float, has_ranks: bool) -> Scores:
    """Blends the predictions as the plan does.

    Two studies within the tolerance may be ranked in either order.
    """
    scores = submission_scores(plan, predictions)
    differs = np.abs(scores - expected) > tolerance
    # If most ranks are that close, allowing for swaps would let any table pass.
    if not has_ranks or differs.mean() > _MAX_SWAPPED_SHARE:
        return scores
    for row in np.flatnonzero(differs.any(axis=1)):
        step = tolerance * (np.arange(len(scores)) == row)[:, None]
        low, high = (submission_scores(plan, (predictions + move).clip(0, 1))[row] for move in (-step, step))
        scores[row] = np.where(differs[row], expected[row].clip(low, high), scores[row])
    return scores
