"""Turns a sheet's cells into study ids, numbers and folds."""

import math
import re
import sys

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError
from kneec.oof.bank.sheets import FOLD_NAMES, Cells, Sheet
from kneec_runtime.blend import Scores
from kneec_runtime.plan import Competition

NO_FOLD = -1
MOST_FOLDS = 100
Folds = NDArray[np.int64]
LOST_POINT = (
    "a spreadsheet may have read the decimal point as a thousands mark; "
    "use the original file, or import it with `.` as the decimal mark"
)

_BLANKS = ("", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "none", "null")
_WORDS = {**dict.fromkeys(_BLANKS, math.nan), "true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_PADDING = " \t\r\n\xa0\u200b\u202f\ufeff'\"="
_ROUNDED_ID = re.compile(r"^\d([.,]\d+)?[eE]\+\d+$", re.MULTILINE)
_THOUSANDS = re.compile(r"\d{1,3}([.,'’\s]\d{3})+")


def _texts(cells: Cells) -> list[str]:
    texts = cells.astype(str).tolist() if isinstance(cells, np.ndarray) else cells
    return [text.strip(_PADDING) for text in texts]


def study_ids(sheet: Sheet, competition: Competition) -> list[str]:
    position, is_index = sheet.study_column(competition)
    ids = _texts(sheet.columns[position])
    if all(study.endswith(".0") and study[:-2].isdecimal() for study in ids):
        ids = [study[:-2] for study in ids]
    if is_index and all(study.isdecimal() for study in ids):
        raise sheet.lacks(competition.columns.study, "studies are matched by id, never by row")
    if not all(ids) or "nan" in ids:
        raise sheet.error(ids.index("" if "" in ids else "nan"), "the study id is blank", "take the row out")
    if "+" in (joined := "\n".join(ids)) and (rounded := _ROUNDED_ID.search(joined)):
        message = f"the study id {rounded[0]} was rounded to a number, and its digits are lost"
        index = next(index for index, study in enumerate(ids) if rounded[0] in study)
        raise sheet.error(index, message, "export it again, with the id column as text")
    if len(set(ids)) < len(ids):
        seen: dict[str, int] = {}
        for index, study in enumerate(ids):
            if (first := seen.setdefault(study, index)) != index:
                message = f"duplicate study {study}, first seen in row {sheet.rows[first]}"
                raise sheet.error(index, message, "a table has one row for each study")
    # A bank holds the same ids once for each family.
    return list(map(sys.intern, ids))


def finding_values(sheet: Sheet, competition: Competition) -> Scores:
    """[study, finding], with NaN for a blank."""
    positions = {finding: sheet.find(finding) for finding in competition.findings}
    if missing := [finding for finding, position in positions.items() if position is None]:
        raise sheet.lacks(", ".join(missing), "a table has one column for each finding")
    return np.stack([_numbers(sheet, at) for at in positions.values() if at is not None], axis=1)


def _numbers(sheet: Sheet, position: int) -> Scores:
    cells = sheet.columns[position]
    try:
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except (ValueError, TypeError):
        texts = _texts(cells)
    numbers = {}
    for text in dict.fromkeys(texts):
        try:
            numbers[text] = _number(text)
        except ValueError:
            message = f"{sheet.header[position]} is {text[:40]!r}, which is not a number"
            help = LOST_POINT if _THOUSANDS.fullmatch(text) else None
            raise sheet.error(texts.index(text), message, help) from None
    return np.array([numbers[text] for text in texts])


def _number(text: str) -> float:
    """No value here reaches a thousand, so a comma can only be a decimal mark."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    text = text.replace(",", ".").replace("−", "-")
    return float(f"{text[:-1].rstrip()}e-2" if text.endswith("%") else text)


def check_unit_range(sheet: Sheet, values: Scores, competition: Competition, help: str) -> None:
    outside = (values < 0) | (values > 1)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        message = f"{competition.findings[column]} is {values[row, column]:.10g}, outside [0, 1]"
        raise sheet.error(row, message, help)


def fold_numbers(sheet: Sheet) -> Folds | None:
    """None without a fold column. A blank or a negative number is `NO_FOLD`."""
    position = sheet.find(*FOLD_NAMES)
    if position is None:
        return None
    texts = _texts(sheet.columns[position])
    folds = {}
    for text in dict.fromkeys(texts):
        try:
            number = _number(re.sub(r"(?i)^f(old)?[ _-]?(?=\d)", "", text))
        except ValueError:
            number = math.inf
        if number >= MOST_FOLDS or (number > 0 and not number.is_integer()):
            message = f"the fold is {text[:40]!r}, not a whole number below {MOST_FOLDS}"
            raise sheet.error(texts.index(text), message)
        folds[text] = int(number) if number >= 0 else NO_FOLD
    return np.array([folds[text] for text in texts], dtype=np.int64)


def require_folds(sheet: Sheet) -> Folds:
    folds = fold_numbers(sheet)
    if folds is None:
        raise sheet.lacks(FOLD_NAMES[0], "give each study the number of the fold that held it out")
    if (folds == NO_FOLD).all():
        raise InputError(f"{sheet.label} gives no study a fold")
    return folds
