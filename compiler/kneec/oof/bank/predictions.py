"""Reads a family's predictions from its tables, without the rows of folds that were never run."""

from collections.abc import Mapping, Sequence
from itertools import compress, repeat

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError
from kneec.oof.bank.tables import SYNTHETIC, PredictionTable, as_input_errors
from kneec.spec.table_schema import OofEntry
from kneec_runtime.blend import Scores, reducer
from kneec_runtime.plan import Competition, finding_sets
from kneec_runtime.plan.competition import findings_help
from kneec_runtime.tables.archive import ArrayWidthError
from kneec_runtime.tables.cells import LOST_DECIMAL_POINT_HELP, NO_FOLD, Folds, fold_numbers, study_ids
from kneec_runtime.tables.files import parse_table
from kneec_runtime.tables.findings import ColumnSet, prediction_columns
from kneec_runtime.tables.table import EmptyTableError, MissingColumnError, Table, TableError

RowMask = NDArray[np.bool_]


def parse_predictions(
    data: bytes,
    label: str,
    competition: Competition,
    name: str,
    entry: OofEntry,
    *,
    fold: int | None = None,
    study_folds: Mapping[str, int] | None = None,
    findings: Sequence[str] = (),
    may_be_specialist: bool = False,
) -> PredictionTable:
    """Parses one file of predictions into probabilities.

    `fold` is the fold that the file's name gives. `findings` are those that the family predicts, by default
    all. With `may_be_specialist`, a table that has columns for only a few of them is read as a specialist's.
    """
    findings = findings or competition.findings
    with as_input_errors("oof", entry.file):
        table = _open_table(data, label, competition, entry, findings)
        studies = study_ids(table, competition)
        findings = _specialist_findings(table, findings) if may_be_specialist else findings
        columns = _finding_columns(table, entry, findings)
        own_folds = fold_numbers(table)
        folds = np.full(len(studies), NO_FOLD) if own_folds is None else own_folds
        from_catalog = np.fromiter(map((study_folds or {}).get, studies, repeat(NO_FOLD)), np.int64)
        predicted = _predicted_rows(columns, np.where(folds == NO_FOLD, from_catalog, folds))
        values = _probabilities(columns, predicted, entry.logits)
        if fold is not None:
            _check_single_fold(table, np.where(predicted, folds, NO_FOLD), fold)
            folds = np.full(len(studies), fold)
        synthetic = table.find(SYNTHETIC) is not None
    if not predicted.all():
        studies, values, folds = list(compress(studies, predicted)), values[predicted], folds[predicted]
    every_finding = np.full((len(values), len(competition.findings)), np.nan, order="F")
    every_finding[:, list(map(competition.findings.index, findings))] = values
    return PredictionTable(name, label, studies, every_finding, folds, _are_ranks(values), synthetic)


def _open_table(
    data: bytes, label: str, competition: Competition, entry: OofEntry, findings: Sequence[str]
) -> Table:
    try:
        return parse_table(data, label, competition, entry.columns, findings)
    except ArrayWidthError as error:
        if narrower := [width for width in error.widths if 0 < width < len(findings)]:
            raise TableError(error.message, findings_help(max(narrower))) from None
        raise


def _specialist_findings(table: Table, findings: Sequence[str]) -> Sequence[str]:
    """Returns the few findings that a narrow table names. Otherwise all, so that a typo stays an error."""
    named = next(iter(finding_sets(table.header, findings).values()), ())
    is_specialist = named and 2 * len(named) <= len(findings) and len(table.header) <= len(findings)
    return [finding for finding in findings if finding in named] if is_specialist else findings


def _finding_columns(table: Table, entry: OofEntry, findings: Sequence[str]) -> ColumnSet:
    """Finds each finding's column. If only some are there, the error suggests declaring a specialist."""
    try:
        columns = prediction_columns(table, findings, entry.columns, logits=entry.logits)
        columns.check_complete()
    except MissingColumnError as error:
        # Labels may stand beside the predictions, for every finding.
        sets = finding_sets(table.header, findings).values()
        if partial := next((found for found in sets if len(found) < len(findings)), None):
            help = findings_help(len(partial), sorted(partial, key=partial.__getitem__))
            raise TableError(error.message, "; ".join(filter(None, [error.help, help]))) from None
        raise
    return columns


def _predicted_rows(columns: ColumnSet, folds: Folds) -> RowMask:
    """Returns a mask of the predicted rows: those that are neither blank nor the array's fill value."""
    table, values = columns.table, columns.values
    blank = np.isnan(values)
    predicted = np.asarray(~blank.all(axis=1))
    if (gaps := blank.any(axis=1) & predicted).any():
        row, column = np.argwhere(blank & gaps[:, None])[0].tolist()
        message = f"{columns.findings[column]} is blank"
        raise table.row_error(row, message, "predict all of a study's findings, or none")
    zeros = np.asarray(~values.any(axis=1))
    if not (predicted & ~zeros).any():
        raise EmptyTableError(f"{table.label} predicts no study: all its values are blank or zero")
    uniform = predicted & (np.ptp(values, axis=1) == 0)
    one_column = values.shape[1] == 1
    varies = np.ptp(values[predicted]) > 0 if one_column else (predicted & ~uniform).any()
    for fold in np.unique(folds[uniform]):
        rows = predicted & (folds == fold)
        if values[rows].size > 1 and np.ptp(values[rows]) == 0 and (zeros[rows].all() or varies):
            predicted &= ~rows
    # Rounding can make a row of zeros, but then it makes many zeros in other rows too, if they are wider.
    if (
        not one_column
        and (zeros & predicted).mean() >= 0.05
        and (values[predicted & ~zeros] == 0).mean() < 0.01
    ):
        predicted &= ~zeros
    return predicted


def _probabilities(columns: ColumnSet, predicted: RowMask, logits: bool) -> Scores:
    """Converts predictions to a scale from 0 to 1.

    Logits go through a sigmoid, and whole-number ranks become percentiles.
    """
    values = columns.values if predicted.all() else np.where(predicted[:, None], columns.values, np.nan)
    low, high = np.nanmin(values), np.nanmax(values)
    if logits and low >= 0 and high <= 1:
        message = f"{columns.table.label} is declared to hold logits, but all its values are from 0 to 1"
        raise TableError(message, "take `logits: true` out of the catalog")
    if logits or (low < 0 and "logit" in columns.affix):
        with np.errstate(over="ignore"):
            return reducer("logit").restore(values)
    if 1 < high < np.inf and _are_ranks(values[predicted] / high):
        return np.asarray(values / high)
    help = LOST_DECIMAL_POINT_HELP if high > 100 else "save probabilities"
    if low < 0:
        help = "these look like logits: say so in the catalog, with `oof: {file: FILE, logits: true}`"
    columns.check_unit_range(values, help)
    return values


def _check_single_fold(table: Table, folds: Folds, claimed: int) -> None:
    if (others := np.flatnonzero((folds != claimed) & (folds != NO_FOLD))).size:
        message = f"the fold is {folds[others[0]]}, in the table of fold {claimed}"
        raise table.row_error(
            int(others[0]), message, "a fold's table holds only the studies that it held out"
        )


def _are_ranks(values: Scores) -> bool:
    """Whether the values are percentile ranks.

    They are if each is closer to its own percentile than chance would allow.
    """
    tolerance = 0.3 / np.sqrt(len(values))
    if len(values) < 20 or np.abs(values.mean(axis=0) - 0.5).max() > tolerance or np.ptp(values) < 0.5:
        return False
    return bool(np.abs(reducer("rank").transform(values) - values).max() <= tolerance)


def concatenate_folds(parts: Sequence[PredictionTable], label: str) -> PredictionTable:
    """Concatenates a family's tables, one for each fold. Raises InputError if two of them share a study."""
    if len(parts) == 1:
        return parts[0]
    first_in: dict[str, PredictionTable] = {}
    for part in parts:
        if not np.array_equal(part.covers, parts[0].covers):
            raise InputError(f"{part.label} has other findings than {parts[0].label}")
        for study in part.studies:
            if (first := first_in.setdefault(study, part)) is not part:
                message = f"study {study} is predicted twice, in {first.label} and in {part.label}"
                raise InputError(message, help="a fold's table holds only the studies that it held out")
    values = np.concatenate([part.values for part in parts])
    return PredictionTable(
        parts[0].name,
        label,
        list(first_in),
        values,
        np.concatenate([part.folds for part in parts]),
        holds_ranks=any(part.holds_ranks for part in parts) or _are_ranks(values[:, parts[0].covers]),
        synthetic=any(part.synthetic for part in parts),
    )
