"""The three kinds of table: predictions, reference labels and folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError
from kneec.base.files import DISK
from kneec.oof.bank.cells import (
    LOST_POINT,
    NO_FOLD,
    Folds,
    check_unit_range,
    finding_values,
    fold_numbers,
    require_folds,
    study_ids,
)
from kneec.oof.bank.sheets import MOST_BYTES, SYNTHETIC, Sheet, read_sheet
from kneec_runtime.blend import Scores, reducer
from kneec_runtime.plan import Competition

POSITIVE, NEGATIVE, SKIPPED = 1, 0, -1
Labels = NDArray[np.int8]

_PREDICTION_ARRAYS = ("pred", "raw_probabilities", "predictions", "preds", "probabilities", "probs", "oof")
_LABEL_ARRAYS = ("truth", "targets", "labels")
_UNMENTIONED = {"skip": SKIPPED, "negative": NEGATIVE, "positive": POSITIVE}


class MissingTableError(InputError):
    """A table that is not there, as opposed to one that is wrong."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """One held-out prediction for each study."""

    name: str
    label: str
    studies: Sequence[str]
    values: Scores
    folds: Folds
    holds_ranks: bool
    synthetic: bool


@dataclass(frozen=True, eq=False)
class Reference:
    label: str
    studies: Sequence[str]
    labels: Labels
    synthetic: bool


def read_bytes(path: Path) -> bytes:
    """At most one byte past the limit, which the parser then refuses."""
    try:
        with path.open("rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        kind = MissingTableError if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"cannot read {DISK.label(path)}: {error.strerror}") from None


def read_folds(path: Path, competition: Competition) -> dict[str, int]:
    """Each study's fold, in the table's order. A study with a blank or negative fold is left out."""
    return parse_folds(read_bytes(path), DISK.label(path), competition)


def parse_folds(data: bytes, label: str, competition: Competition) -> dict[str, int]:
    sheet = read_sheet(data, label, competition)
    pairs = zip(study_ids(sheet, competition), require_folds(sheet).tolist(), strict=True)
    return {study: fold for study, fold in pairs if fold != NO_FOLD}


def parse_reference(
    data: bytes, label: str, competition: Competition, unmentioned: str = "skip"
) -> Reference:
    sheet = read_sheet(data, label, competition, _LABEL_ARRAYS)
    studies, values = study_ids(sheet, competition), finding_values(sheet, competition)
    check_unit_range(sheet, values, competition, "a label is from 0 to 1, or blank where it is not known")
    classes = np.select(
        [values > 0.5, values < 0.5, values == 0.5], [POSITIVE, NEGATIVE, _UNMENTIONED[unmentioned]], SKIPPED
    )
    return Reference(label, studies, classes.astype(np.int8), sheet.find(SYNTHETIC) is not None)


def parse_predictions(
    data: bytes, label: str, competition: Competition, name: str, fold: int | None = None
) -> Predictions:
    """`fold` is the one that the file's name claims."""
    sheet = read_sheet(data, label, competition, _PREDICTION_ARRAYS)
    studies, values = study_ids(sheet, competition), finding_values(sheet, competition)
    folds = _folds(sheet, fold)
    predicted = _predicted_rows(sheet, values, folds, competition)
    if (largest := np.nanmax(values)) > 1 and _are_ranks(values[predicted] / largest):
        values = values / largest
    check_unit_range(sheet, values, competition, _range_help(values))
    if not predicted.all():
        studies = [study for study, kept in zip(studies, predicted, strict=True) if kept]
        values, folds = values[predicted], folds[predicted]
    return Predictions(
        name, label, studies, values, folds, _are_ranks(values), sheet.find(SYNTHETIC) is not None
    )


def _range_help(values: Scores) -> str:
    if np.nanmin(values) < 0:
        return "these look like logits: save their sigmoid"
    return LOST_POINT if np.nanmax(values) > 100 else "save probabilities"


def _folds(sheet: Sheet, claimed: int | None) -> Folds:
    folds = fold_numbers(sheet)
    if claimed is None:
        return np.full(len(sheet.rows), NO_FOLD) if folds is None else folds
    if folds is not None and (others := np.flatnonzero((folds != claimed) & (folds != NO_FOLD))).size:
        message = f"the fold is {folds[others[0]]}, in the table of fold {claimed}"
        raise sheet.error(others[0], message, "a fold's table holds only the studies that it held out")
    return np.full(len(sheet.rows), claimed)


def _predicted_rows(
    sheet: Sheet, values: Scores, folds: Folds, competition: Competition
) -> NDArray[np.bool_]:
    """Leaves out the rows of folds that were not run: wholly blank, or still the zeros they began as."""
    blank = np.isnan(values)
    predicted = np.asarray(~blank.all(axis=1))
    if (gaps := np.argwhere(blank & predicted[:, None])).size:
        row, column = gaps[0]
        message = f"{competition.findings[column]} is blank"
        raise sheet.error(row, message, "predict all of a study's findings, or none")
    zeros = np.asarray(~values.any(axis=1))
    for fold in np.unique(folds[zeros]):
        if zeros[folds == fold].all():
            predicted &= folds != fold
    if not predicted.any():
        raise InputError(f"{sheet.label} predicts no study: all its values are blank or zero")
    return predicted


def _are_ranks(values: Scores) -> bool:
    """Whether each value is its own percentile, far more nearly than uniform noise ever is."""
    tolerance = 0.3 / np.sqrt(len(values))
    if len(values) < 20 or np.abs(values.mean(axis=0) - 0.5).max() > tolerance or np.ptp(values) < 0.5:
        return False
    return bool(np.abs(reducer("rank").transform(values) - values).max() <= tolerance)


def joined(parts: Sequence[Predictions], label: str) -> Predictions:
    """A family's tables, one for each fold, as one."""
    if len(parts) == 1:
        return parts[0]
    first_in: dict[str, Predictions] = {}
    for part in parts:
        for study in part.studies:
            if (first := first_in.setdefault(study, part)) is not part:
                message = f"study {study} is predicted twice, in {first.label} and in {part.label}"
                raise InputError(message, help="a fold's table holds only the studies that it held out")
    values = np.concatenate([part.values for part in parts])
    return Predictions(
        parts[0].name,
        label,
        list(first_in),
        values,
        np.concatenate([part.folds for part in parts]),
        holds_ranks=any(part.holds_ranks for part in parts) or _are_ranks(values),
        synthetic=any(part.synthetic for part in parts),
    )
