"""The types and readers for the three kinds of table in a bank: predictions, reference labels and folds."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError
from kneec.base.files import DISK
from kneec.spec.table_schema import ReferenceEntry
from kneec_runtime.blend import Scores
from kneec_runtime.plan import Competition
from kneec_runtime.tables import cells, csv_file
from kneec_runtime.tables.cells import Folds, study_ids
from kneec_runtime.tables.files import parse_table
from kneec_runtime.tables.findings import UnclearColumnsError, label_columns
from kneec_runtime.tables.table import EmptyTableError, TableError

POSITIVE, NEGATIVE, SKIPPED = 1, 0, -1
LabelMatrix = NDArray[np.int8]
SYNTHETIC = "kneec_synthetic"
"""The name of the column that identifies a synthetic table. It holds the version of the format."""

_UNMENTIONED = {"skip": SKIPPED, "negative": NEGATIVE, "positive": POSITIVE}


class MissingTableError(InputError):
    """Raised for a table that is missing or empty, as opposed to one that is invalid."""


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """One family's out-of-fold predictions, with one row for each study."""

    name: str
    label: str
    studies: Sequence[str]
    values: Scores
    """[study, finding] in the competition's order, with NaN in the findings that a specialist lacks."""
    folds: Folds
    holds_ranks: bool
    synthetic: bool

    @property
    def covers(self) -> NDArray[np.bool_]:
        """For each finding, whether the table predicts it."""
        return np.asarray(~np.isnan(self.values[0]))


@dataclass(frozen=True, eq=False)
class ReferenceLabels:
    """A set of labels to score against.

    `values` are as saved, and `labels` are positive, negative or skipped.
    """

    label: str
    studies: Sequence[str]
    values: Scores
    labels: LabelMatrix
    synthetic: bool

    @cached_property
    def _labelled_rows(self) -> dict[str, int]:
        rows = np.flatnonzero((self.labels != SKIPPED).any(axis=1)).tolist()
        return {self.studies[row]: row for row in rows}

    def is_copied_in(self, table: PredictionTable) -> bool:
        """Whether the table holds these very labels, judged on the first studies that the two share."""
        labelled = self._labelled_rows
        shared = ((row, labelled[study]) for row, study in enumerate(table.studies) if study in labelled)
        rows = np.array(list(itertools.islice(shared, 100)), np.intp).reshape(-1, 2)
        known = (self.labels[rows[:, 1]] != SKIPPED) & table.covers
        predicted, labels = table.values[rows[:, 0]][known], self.values[rows[:, 1]][known]
        return bool(labels.size and np.ptp(labels) and np.allclose(predicted, labels, atol=1e-6))


@contextmanager
def as_input_errors(catalog_key: str = "", file: str = "") -> Iterator[None]:
    """Converts the table reader's errors to InputError.

    If the table's columns are unclear, the error suggests a catalog line.
    """
    try:
        yield
    except TableError as error:
        help = error.help
        if isinstance(error, UnclearColumnsError) and error.choices and catalog_key:
            entry = f"{{file: {json.dumps(file)}, columns: {json.dumps(error.choices[0])}}}"
            help = f"name the right columns in the catalog, as in `{catalog_key}: {entry}`"
        kind = MissingTableError if isinstance(error, EmptyTableError) else InputError
        raise kind(error.message, help=help) from None


def read_bytes(path: Path) -> bytes:
    """Reads a table's file. Raises MissingTableError if it does not exist."""
    try:
        return csv_file.read_bytes(path)
    except FileNotFoundError:
        raise MissingTableError(f"cannot read {DISK.label(path)}: it does not exist") from None
    except OSError as error:
        raise InputError(f"cannot read {DISK.label(path)}: {error.strerror}") from None


def read_folds(path: Path, competition: Competition) -> dict[str, int]:
    """Reads each study's fold, in the table's order. A study with a blank or negative fold is left out."""
    return parse_folds(read_bytes(path), DISK.label(path), competition)


def parse_folds(data: bytes, label: str, competition: Competition) -> dict[str, int]:
    """Parses a table of folds, as `read_folds` does."""
    with as_input_errors():
        return cells.study_folds(parse_table(data, label, competition), competition)


def parse_reference(
    data: bytes, label: str, competition: Competition, name: str, entry: ReferenceEntry
) -> ReferenceLabels:
    """Parses a table of labels.

    A value above 0.5 is positive, and exactly 0.5 follows `entry.unmentioned`.
    """
    with as_input_errors(name, entry.file):
        table = parse_table(data, label, competition, entry.columns)
        studies = study_ids(table, competition)
        values = label_columns(table, competition.findings, entry.columns).values
        synthetic = table.find(SYNTHETIC) is not None
    classes = [POSITIVE, NEGATIVE, _UNMENTIONED[entry.unmentioned]]
    labels = np.select([values > 0.5, values < 0.5, values == 0.5], classes, SKIPPED).astype(np.int8)
    return ReferenceLabels(label, studies, values, labels, synthetic)
