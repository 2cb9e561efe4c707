"""Collects every member's predictions, and fails the run if too many studies go wrong."""

import math
from collections.abc import Collection, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.engine.window_counts import WindowCountResults
from kneec_runtime.errors import RunError
from kneec_runtime.plan import Family, Plan

DEGRADED_FOR_EACH_FAILED = 10
"""A run tolerates this many degraded studies for each failed study that `max_failed` allows."""
_SAME = 1e-6


class RunResults:
    """The predictions of a run so far, with the checks that decide whether the run may succeed."""

    def __init__(self, plan: Plan, studies: Sequence[str]) -> None:
        self.plan = plan
        self.studies = studies
        self.members = [member.name for member in plan.members]
        shape = (len(self.members), len(studies), len(plan.competition.findings))
        self.predictions = np.full(shape, np.nan, np.float32)
        """[member, study, finding]. It is NaN wherever a member did not predict a study or a finding."""
        self._finding_columns = {m.name: plan.columns_of(f) for f in plan.families for m in f.members}
        self.folds = dict(plan.task.folds)
        self.by_count = {
            f.name: WindowCountResults(f, plan.findings_of(f)) for f in plan.families if f.window_counts
        }
        self._columns = {uid: index for index, uid in enumerate(studies)}
        self._rows = {name: index for index, name in enumerate(self.members)}
        self._checksums = {group.name: np.zeros(len(studies), np.int64) for group in plan.decode_groups}
        self._groups = {group.name for group in plan.all_groups}
        self._groups_with_images: set[str] = set()
        self._faults: dict[str, list[str]] = {"failed": [], "degraded": []}

    def members_of(self, study: str) -> Collection[str] | None:
        """Returns the names of the members that must predict a study, or None if all of them must."""
        if self.plan.task.runs_every_member:
            return None
        if self.plan.task.kind == "verify":
            return next(sample.members for sample in self.plan.task.samples if study in sample.candidates)
        return [member.name for member in self.plan.members if member.fold == self.folds[study]]

    def of_family(self, family: Family) -> NDArray[np.float32]:
        """Returns one family's predictions as [member, study, finding], for its own findings only."""
        rows = [self._rows[member.name] for member in family.members]
        return self.predictions[rows][..., self.plan.columns_of(family)]

    def add(self, outcome: StudyOutcome) -> None:
        """Stores one study's outcome.

        Raises RunError as soon as too many studies have failed or are degraded.
        """
        if outcome.failed:
            self._count("failed", f"{outcome.uid}: {outcome.failed}", 1)
            return
        if outcome.degraded:
            self._count("degraded", f"{outcome.uid}: {outcome.degraded}", DEGRADED_FOR_EACH_FAILED)
        self._check_executed(outcome)
        self._groups_with_images |= self._groups.difference(outcome.blank)
        column = self._columns[outcome.uid]
        for name, values in outcome.probabilities.items():
            self.predictions[self._rows[name], column, self._finding_columns[name]] = values
        for family in self.by_count.values():
            family.add(outcome)
        for group, checksum in outcome.checksums.items():
            self._checksums[group][column] = checksum

    def check_usable(self) -> None:
        """Raises RunError if an input never had an image, or if a member's output never varied."""
        if blank := sorted(self._groups - self._groups_with_images):
            raise RunError(f"no predicted study had an image for the input {', '.join(blank)}")
        constant = [
            member.name
            for family in self.plan.families
            for member, values in zip(family.members, self.of_family(family), strict=True)
            if _is_constant(values, self._checksums[self.plan.group_of(family).chain[0].name])
        ]
        if constant:
            raise RunError(
                "these members gave the same output for all studies, although the studies differ: "
                f"{', '.join(constant)}"
            )

    def _count(self, kind: str, reason: str, factor: int) -> None:
        faults = self._faults[kind]
        faults.append(reason)
        # 0.29 * 100 is 28.999... in floats.
        allowed = math.floor(Fraction(str(self.plan.max_failed)) * factor * len(self.studies))
        if len(faults) > allowed:
            raise RunError(
                f"too many {kind} studies: max_failed {self.plan.max_failed:g} allows {allowed} of "
                f"{len(self.studies)}" + "".join(f"\n  {fault}" for fault in faults[:10])
            )

    def _check_executed(self, outcome: StudyOutcome) -> None:
        wanted = self.members_of(outcome.uid)
        planned = {
            member.name: family.windows
            for family in self.plan.families
            for member in family.members
            if wanted is None or member.name in wanted
        }
        if outcome.windows != planned or outcome.probabilities.keys() != planned.keys():
            raise RunError(
                f"study {outcome.uid} was predicted by these members and window counts: {outcome.windows}, "
                f"but the plan has {planned}"
            )


def _is_constant(values: NDArray[np.float32], checksums: NDArray[np.int64]) -> bool:
    predicted = ~np.isnan(values[:, 0])
    rows = values[predicted]
    return len(np.unique(checksums[predicted])) >= 3 and np.allclose(rows, rows[0], rtol=_SAME, atol=0)
