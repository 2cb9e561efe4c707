"""Collects an OOF run's predictions at every window count."""

import base64
from collections.abc import Mapping, Sequence

import numpy as np

from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.plan import Family
from kneec_runtime.tables.window_counts import Probabilities, counts_archive


def packed(values: Probabilities) -> str:
    """Encodes probabilities as base64 text of little-endian float32 values."""
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


class WindowCountResults:
    """One family's held-out predictions at each of its `window_counts`."""

    def __init__(self, family: Family, findings: Sequence[str]) -> None:
        self._family, self._findings = family, findings
        self._by_study: dict[str, Probabilities] = {}

    def add(self, outcome: StudyOutcome) -> None:
        """Stores a study's predictions, averaging the members that held it out, as the OOF table does.

        The study is skipped if it was resumed from a run without window counts, or if any value is not
        finite.
        """
        counts = self._family.window_counts
        if texts := [outcome.by_count[m.name] for m in self._family.members if m.name in outcome.by_count]:
            members = [np.frombuffer(base64.b64decode(text), "<f4") for text in texts]
            values = np.mean(members, axis=0, dtype=np.float64).reshape(len(counts), -1)
            if np.isfinite(values).all():
                self._by_study[outcome.uid] = values.astype(np.float32)

    def archive(self, folds: Mapping[str, int]) -> bytes:
        """Returns the contents of the window counts file, with the studies in the order of `folds`."""
        studies = [study for study in folds if study in self._by_study]
        by_count = {
            count: np.array([self._by_study[study][index] for study in studies], np.float32)
            for index, count in enumerate(self._family.window_counts)
        }
        own_folds = [folds[study] for study in studies]
        return counts_archive(studies, own_folds, self._findings, self._family.windows, by_count)
