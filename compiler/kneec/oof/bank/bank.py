"""Aligns predictions, labels and folds on the studies that they share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError
from kneec.oof.bank.tables import SKIPPED, LabelMatrix, PredictionTable, ReferenceLabels
from kneec_runtime.blend import Scores
from kneec_runtime.tables.cells import NO_FOLD, Folds

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Bank:
    """OOF tables, labels and folds, aligned on their shared studies.

    Arrays are [study, finding], sorted by id.
    """

    studies: Sequence[str]
    findings: Sequence[str]
    labels: Mapping[str, LabelMatrix]
    """The labels of each reference, by its name."""
    primary: Sequence[str]
    """The names of the references whose mean macro AUC is the primary score."""
    folds: Folds
    rows: Mapping[PredictionTable, Rows]
    """For each table, the rows in which it has the bank's studies."""
    lost: Mapping[str, int]
    """For each table that lost studies in the alignment, how many it lost."""
    synthetic: bool

    def values(self, table: PredictionTable) -> Scores:
        """Returns a table's predictions for the bank's studies."""
        # Scoring works finding by finding, so each column is kept together in memory.
        return table.values.T.take(self.rows[table], axis=1).T

    @property
    def primary_labels(self) -> list[LabelMatrix]:
        return [self.labels[name] for name in self.primary]

    def with_labels_only_in(self, rows: NDArray[np.bool_]) -> Self:
        """Returns the bank with every label outside these rows marked as skipped."""
        labels = {name: np.where(rows[:, None], own, np.int8(SKIPPED)) for name, own in self.labels.items()}
        return replace(self, labels=labels)

    def with_secondary(self, name: str, reference: ReferenceLabels) -> Self:
        """Returns the bank with one more reference, which does not count in the primary score."""
        labels = {**self.labels, name: _labels(reference, self.studies)}
        return replace(self, labels=labels, synthetic=self.synthetic or reference.synthetic)

    @property
    def fold_numbers(self) -> list[int]:
        return [fold for fold in np.unique(self.folds).tolist() if fold != NO_FOLD]


def align(
    tables: Collection[PredictionTable],
    references: Mapping[str, ReferenceLabels],
    study_folds: Mapping[str, int] | None,
    findings: Sequence[str],
    fold: int | None = None,
) -> Bank:
    """Builds the Bank of the studies that all the tables share.

    With `fold`, only that fold's studies are kept.
    """
    folds = known_folds(tables, study_folds)
    own = {
        table: table.studies if fold is None else [s for s in table.studies if folds.get(s) == fold]
        for table in tables
    }
    # Tables with the same ids in the same order share one list of them, which is looked through once.
    studies = _shared_studies({table: own[table] for table in {id(own[t]): t for t in own}.values()}, fold)
    rows = {key: _rows(ids, studies) for key, ids in {id(t.studies): t.studies for t in tables}.items()}
    return Bank(
        studies=studies,
        findings=findings,
        labels={name: _labels(reference, studies) for name, reference in references.items()},
        primary=list(references),
        folds=np.array([folds.get(study, NO_FOLD) for study in studies]),
        rows={table: rows[id(table.studies)] for table in tables},
        lost={table.name: lost for table in tables if (lost := len(own[table]) - len(studies))},
        synthetic=any(t.synthetic for t in tables) or any(r.synthetic for r in references.values()),
    )


def _labels(reference: ReferenceLabels, studies: Sequence[str]) -> LabelMatrix:
    rows = _rows(reference.studies, studies)
    _check_ids_survived(reference.label, reference.studies, studies)
    if (rows < 0).all():
        raise _no_match(reference.label, reference.studies, "the predictions", studies)
    return np.asfortranarray(np.where(rows[:, None] < 0, np.int8(SKIPPED), reference.labels[rows]))


def known_folds(
    tables: Collection[PredictionTable], study_folds: Mapping[str, int] | None
) -> Mapping[str, int]:
    """Returns each study's fold: from `study_folds` if given, or else from the tables if they all agree.

    Raises InputError if a table contradicts `study_folds`.
    """
    folds = dict(study_folds or {})
    for table in tables:
        known = np.fromiter(map(folds.get, table.studies, repeat(NO_FOLD)), np.int64)
        stated = table.folds != NO_FOLD
        wrong = np.flatnonzero(stated & (known != NO_FOLD) & (known != table.folds))
        if study_folds is None:
            if wrong.size:
                return {}
            new = np.flatnonzero(stated & (known == NO_FOLD))
            folds |= {table.studies[row]: int(table.folds[row]) for row in new.tolist()}
        elif wrong.size:
            row = int(wrong[0])
            raise InputError(
                f"{table.label} predicts study {table.studies[row]} under fold {table.folds[row]}, "
                f"but `study_folds` puts it in fold {known[row]} ({wrong.size:,} such studies)",
                help="a model that was trained on another split may have seen these studies",
            )
        elif (known == NO_FOLD).any():
            _check_ids_survived("`study_folds`", folds, table.studies)
            if (known == NO_FOLD).all():
                raise _no_match(table.label, table.studies, "`study_folds`", list(folds))
    return folds


def _shared_studies(own: Mapping[PredictionTable, Sequence[str]], fold: int | None) -> list[str]:
    first, *others = own
    shared = set(own[first])
    for table in own:
        if not own[table]:
            help = "folds come from the catalog's `study_folds`, or from the tables if they all agree"
            raise InputError(f"{table.label} has no study of fold {fold}", help=help)
    for table in others:
        if len(both := shared.intersection(own[table])) < len(shared):
            _check_ids_survived(table.label, own[table], shared)
        if not both:
            raise _no_match(table.label, own[table], f"{first.label} and the rest", sorted(shared))
        shared = both
    return sorted(shared)


def _rows(ids: Sequence[str], studies: Sequence[str]) -> Rows:
    """Returns each study's position in `ids`, or -1 where it is absent."""
    return np.fromiter(map(dict(zip(ids, range(len(ids)), strict=True)).get, studies, repeat(-1)), np.intp)


def _check_ids_survived(label: str, ids: Collection[str], studies: Collection[str]) -> None:
    """Refuses study ids that a spreadsheet has turned into numbers.

    Such ids have lost their leading zeros, or their digits after the 15th.
    """

    def as_number(study: str) -> str:
        digits = study.lstrip("0")
        return digits[:15].ljust(len(digits), "0") if study.isdecimal() else study

    ours, theirs = set(ids), set(studies)
    unmatched = {as_number(study): study for study in theirs - ours}
    for study in sorted(ours - theirs):
        if (other := unmatched.get(as_number(study))) and as_number(study) in (study, other):
            raise InputError(
                f"{label} has study {study} where another table has {other}: an id was turned into a number",
                help="export the table again, with the id column as text",
            )


def _no_match(label: str, ids: Sequence[str], other: str, others: Sequence[str]) -> InputError:
    return InputError(
        f"{label} shares no study with {other}: it has ids such as {ids[0]!r}, against {others[0]!r}",
        help="studies are matched by id, never by row",
    )
