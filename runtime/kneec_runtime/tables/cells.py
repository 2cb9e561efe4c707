"""Turns a table's cells into study ids, numbers and folds."""

import math
import re
import sys
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.plan import Competition, finding_key
from kneec_runtime.tables.table import Table, TableError

NO_FOLD = -1
MAX_FOLDS = 100
Folds = NDArray[np.int64]
Values = NDArray[np.float64]

FOLD_NAMES = (
    *("fold", "folds", "kfold", "fold_id", "fold_idx", "fold_index", "fold_num", "fold_number"),
    *("cv_fold", "val_fold", "valid_fold", "validation_fold", "oof_fold"),
)
ID_NAMES = (
    "study_uids",
    "study_uid",
    "study_ids",
    "study_id",
    "studies",
    "study",
    "uids",
    "uid",
    "ids",
    "id",
)
LOST_DECIMAL_POINT_HELP = (
    "a spreadsheet may have read the decimal point as a thousands mark; "
    "use the original file, or import it with `.` as the decimal mark"
)

_INDEX_NAMES = ("", "Unnamed: 0", "index", "__index_level_0__")
_BLANKS = ("", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "none", "null")
_WORDS = {**dict.fromkeys(_BLANKS, math.nan), "true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_BLANK_IDS = ("", "nan")
_THOUSANDS = re.compile(r"\d{1,3}([.,'’\s]\d{3})+")


def study_ids(table: Table, competition: Competition) -> Sequence[str]:
    """Returns the study id of each row. Raises TableError for a blank, repeated or rounded id."""
    ids = table.texts(_id_column(table, competition))
    if all(study.endswith(".0") and study[:-2].isdecimal() for study in ids):
        ids = [study[:-2] for study in ids]
    if shared := _shared_ids("\0".join(ids), len(ids)):
        return shared
    seen: dict[str, int] = {}
    for index, study in enumerate(ids):
        if study in _BLANK_IDS:
            raise table.row_error(index, "the study id is blank", "remove the row")
        if _ROUNDED_ID.fullmatch(study):
            message = f"the study id {study} was rounded to a number, and its digits are lost"
            raise table.row_error(index, message, "export it again, with the id column as text")
        if (first := seen.setdefault(study, index)) != index:
            message = f"duplicate study {study}, first seen in row {table.rows[first]}"
            raise table.row_error(index, message, "a table has one row for each study")
    return ids


@lru_cache(maxsize=16)
def _shared_ids(joined: str, count: int) -> Sequence[str] | None:
    """Returns one cached list for all tables with the same ids, or None if the ids need a closer check."""
    ids = list(map(sys.intern, joined.split("\0")))
    distinct = set(ids)
    is_valid = len(ids) == len(distinct) == count and distinct.isdisjoint(_BLANK_IDS) and "+" not in joined
    return ids if is_valid else None


def _id_column(table: Table, competition: Competition) -> int:
    """Finds the column of study ids by its name, or else as the only column of distinct single words."""
    if (named := table.find(competition.columns.study, *ID_NAMES)) is not None:
        return named
    keys = list(map(finding_key, table.header))
    candidates = [
        position
        for position, key in enumerate(keys)
        if "series" not in key
        and _holds_ids(table.texts(position), may_be_numbers=key.endswith(("id", "ids")))
    ]
    index_keys = set(map(finding_key, _INDEX_NAMES))
    for preferred in (
        [position for position in candidates if "stud" in keys[position]],
        [position for position in candidates if keys[position] in index_keys],
        [position for position in candidates if keys[position].endswith(("id", "ids"))],
        candidates,
    ):
        if len(preferred) == 1:
            return preferred[0]
    raise table.missing_column(competition.columns.study, "studies are matched by id, never by row")


def _holds_ids(texts: list[str], may_be_numbers: bool) -> bool:
    # Require only that most cells differ, so that a repeated study gets its own error message.
    if 2 * len(set(texts)) <= len(texts) or any(" " in text for text in texts):
        return False
    return may_be_numbers or not all(map(_is_number, texts))


def numbers(table: Table, position: int) -> Values:
    """Parses a column as numbers, with NaN for blanks. It accepts decimal commas, percentages, yes and no."""
    cells = table.columns[position]
    try:
        if isinstance(cells, np.ndarray):
            return np.asarray(cells, np.float64)
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except (ValueError, TypeError):
        texts = table.texts(position)
    parsed = {}
    for text in dict.fromkeys(texts):
        try:
            parsed[text] = _number(text)
        except ValueError:
            message = f"{table.header[position]} is {text[:40]!r}, which is not a number"
            help = LOST_DECIMAL_POINT_HELP if _THOUSANDS.fullmatch(text) else None
            raise table.row_error(texts.index(text), message, help) from None
    return np.array([parsed[text] for text in texts])


def _number(text: str) -> float:
    """Parses one cell. A comma is always a decimal mark, because no value in these tables reaches 1,000."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    text = unicodedata.normalize("NFKC", text).replace(",", ".").replace("−", "-")
    return float(f"{text[:-1].rstrip()}e-2" if text.endswith("%") else text)


def _is_number(text: str) -> bool:
    try:
        _number(text)
    except ValueError:
        return False
    return True


def fold_numbers(table: Table) -> Folds | None:
    """Returns each row's fold, or None if there is no fold column. Blank or negative folds are `NO_FOLD`."""
    position = table.find(*FOLD_NAMES)
    if position is None:
        return None
    texts = table.texts(position)
    folds = {}
    for text in dict.fromkeys(texts):
        digits = re.sub(r"(?i)^f(old)?[ _-]?(?=\d)", "", text)
        number = _number(digits) if _is_number(digits) else math.inf
        if number >= MAX_FOLDS or (number > 0 and not number.is_integer()):
            message = f"the fold is {text[:40]!r}, not a whole number below {MAX_FOLDS}"
            raise table.row_error(texts.index(text), message)
        folds[text] = int(number) if number >= 0 else NO_FOLD
    return np.fromiter(map(folds.__getitem__, texts), np.int64, len(texts))


def study_folds(table: Table, competition: Competition) -> dict[str, int]:
    """Maps each study to its fold, in the table's order.

    Studies with a blank or negative fold are left out.
    """
    studies, folds = study_ids(table, competition), fold_numbers(table)
    if folds is None:
        raise table.missing_column(FOLD_NAMES[0], "give each study the number of the fold that held it out")
    if (folds == NO_FOLD).all():
        raise TableError(f"{table.label} gives no study a fold")
    return {study: fold for study, fold in zip(studies, folds.tolist(), strict=True) if fold != NO_FOLD}
