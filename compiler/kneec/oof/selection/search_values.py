"""Converts the bank's predictions into values whose plain sums rank studies just as the blend would."""

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError
from kneec.oof.bank.tables import NEGATIVE, POSITIVE, LabelMatrix
from kneec.oof.selection.candidates import SearchValues, packable
from kneec.oof.selection.pool import CandidatePool
from kneec_runtime.blend import Scores, reducer


def search_values(pool: CandidatePool, reducer_name: str) -> tuple[list[SearchValues], list[LabelMatrix]]:
    """Returns each finding's [variant, study] values for the search, and the labels to score them against.

    The sum of some variants' rows has the same AUC as their blend. Where a larger sum means a lower score,
    positives and negatives are swapped. A specialist is zero in the findings that it lacks, so it leaves
    their sums unchanged. Some family must predict each finding.
    """
    bank, method = pool.bank, reducer(reducer_name)
    columns = np.empty((len(bank.findings), len(pool.variants), len(bank.studies)), np.float32)
    for name, places in pool.places.items():
        for place, values in zip(places.values(), pool.values(name, list(places)), strict=True):
            columns[:, place] = method.transform(values).T
    covers = pool.covers
    first = columns[range(len(columns)), covers.argmax(axis=1)]
    means = [columns.mean(axis=1, dtype=np.float64, where=covers[..., None]).T, first.astype(np.float64).T]
    is_reversed = _restore_decreases(reducer_name, means)
    for index, own in enumerate(covers):
        finding = columns[index, own]
        # Packing keeps its precision near the smallest value, so values that crowd at the top are negated.
        if finding.max() - np.median(finding[0]) < np.ptp(finding) / 1000:
            finding *= -1
            is_reversed[index] ^= True
        columns[index, own], columns[index, ~own] = packable(finding), 0
    labels = [each.copy() for each in bank.primary_labels]
    for swapped, original in zip(labels, bank.primary_labels, strict=True):
        swapped[is_reversed & (original == POSITIVE)] = NEGATIVE
        swapped[is_reversed & (original == NEGATIVE)] = POSITIVE
    return list(columns), labels


def _restore_decreases(reducer_name: str, means: list[Scores]) -> NDArray[np.bool_]:
    """Whether `restore` reverses the order of these means, by finding. Raises InputError if it mixes it."""
    restore = reducer(reducer_name).restore
    steps = np.vstack(
        [np.diff(np.take_along_axis(restore(mean), mean.argsort(axis=0), axis=0), axis=0) for mean in means]
    )
    rises, falls = (steps > 1e-12).any(axis=0), (steps < -1e-12).any(axis=0)
    if (rises & falls).any():
        raise InputError(
            f"the {reducer_name} reducer's `restore` neither keeps nor reverses the order of the studies",
            help="`select` needs one that does; `score` can compare specs under any reducer",
        )
    return np.asarray(falls)
