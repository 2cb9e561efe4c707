"""Works out which columns of a table hold the predictions or the labels for each finding."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kneec_runtime.plan import finding_key, finding_sets, listed_findings
from kneec_runtime.tables.cells import Values, numbers
from kneec_runtime.tables.table import Table, TableError, is_npz

FINDING = "{finding}"
ColumnsSetting = str | Sequence[str] | None
"""The catalog's `columns` setting: a pattern with {finding}, an array's name, or a list of column names."""

# These patterns are matched against a column's name, after removing the finding and any punctuation.
_PREDICTION = re.compile("pred|prob|oof|score|logit|output|sigmoid|hat$|^p$")
_LABEL = re.compile(
    "true|truth|target|label|gold|actual|tgt|^gts?|gts?$|^(val|valid|oof)?ys?(val|valid|oof)?$"
)
_ANNOTATOR = re.compile("teacher|pseudo|llm|gpt|report|weak|soft(?!max)")
_COMPANION = re.compile("conf|std|var$|variance|weight$|weights$|mask|uncert|error|loss|entropy|thresh")


class UnclearColumnsError(TableError):
    """It is ambiguous which columns to use. Setting `columns` to one of `choices` would resolve it."""

    def __init__(self, message: str, choices: Sequence[str]) -> None:
        super().__init__(message, "keep only the columns that are meant")
        self.choices = choices


@dataclass(frozen=True)
class ColumnSet:
    """A table's columns with a shared prefix and suffix, one for each finding.

    For example, `pred_ACL` and `pred_MCL` are in one set.
    """

    table: Table
    findings: Sequence[str]
    affix: str
    """The prefix and suffix that the columns' names share, joined and without punctuation."""
    positions: Mapping[str, Sequence[int]]

    @property
    def is_complete(self) -> bool:
        return len(self.positions) == len(self.findings)

    @property
    def named_as(self) -> str | None:
        """What the names suggest: "predictions", "labels", "companions" (such as weights), or None."""
        if _COMPANION.search(self.affix):
            return "companions"
        if _LABEL.search(self.affix):
            # `oof_true` holds labels, but `label_prob` may hold either.
            return None if _PREDICTION.search(self.affix.replace("oof", "")) else "labels"
        # `teacher_prob` and `llm_score` may be what the model was trained on.
        return "predictions" if _PREDICTION.search(self.affix) and not _ANNOTATOR.search(self.affix) else None

    @property
    def pattern(self) -> str:
        """The value of the catalog's `columns` setting that would select these columns."""
        finding, positions = next(iter(self.positions.items()))
        spelling = r"[\W_\u02bc]*".join(map(re.escape, finding_key(finding)))
        name = re.sub(spelling, FINDING, self.table.header[positions[0]].strip(), count=1, flags=re.I)
        return name.removesuffix(f"[{FINDING}]")

    def check_complete(self) -> None:
        if missing := [finding for finding in self.findings if finding not in self.positions]:
            pattern = self.pattern if FINDING in self.pattern else f"{self.pattern}[{FINDING}]"
            names = ", ".join(pattern.replace(FINDING, finding) for finding in missing)
            raise self.table.missing_column(names, "a table has one column for each finding")

    @cached_property
    def values(self) -> Values:
        """The columns as a [study, finding] array, with NaN for blank cells."""
        self.check_complete()
        for finding, positions in self.positions.items():
            if len(positions) > 1:
                raise self.table.repeated_column(positions, finding)
        return np.stack([numbers(self.table, self.positions[name][0]) for name in self.findings]).T

    def holds_hard_labels(self) -> bool:
        """Whether the values are only 0, 1 and the usual codes for an unknown label (0.5, -1 or blank)."""
        values = self.values
        return bool((values == 1).any() and (np.isin(values, (0, 1, 0.5, -1)) | np.isnan(values)).all())

    def check_unit_range(self, values: Values, help: str) -> None:
        outside = (values < 0) | (values > 1)
        if outside.any():
            row, column = np.argwhere(outside)[0].tolist()
            message = f"{self.findings[column]} is {values[row, column]:.10g}, outside [0, 1]"
            raise self.table.row_error(row, message, help)


def prediction_columns(
    table: Table, findings: Sequence[str], columns: ColumnsSetting = None, *, logits: bool = False
) -> ColumnSet:
    """Chooses a table's prediction columns: those declared, those named so, or the only possible ones."""
    if chosen := _declared(table, findings, columns):
        return chosen
    sets = _column_sets(table, findings)
    complete = [each for each in sets if each.is_complete]
    named = [each for each in sets if each.named_as == "predictions"]
    unnamed = [each for each in complete if each.named_as is None]
    if named and not named[0].is_complete:
        # A lone column such as `ACL_score` is ignored if other columns clearly hold a model's outputs.
        if 4 * len(named[0].positions) > len(findings) or all(map(_may_be_labels, unnamed)):
            # Reading this incomplete set reports the missing column, instead of silently using the wrong set.
            return named[0]
        named = []
    if not complete:
        return sets[0]
    if not named:
        _refuse_numbered_predictions(table, findings)
    candidates = [each for each in named or unnamed if each.is_complete and not each.holds_hard_labels()]
    if named:
        candidates = [each for each in candidates if ("logit" in each.affix) == logits] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if not candidates and all(each.named_as == "labels" or each.holds_hard_labels() for each in complete):
        choices = [each.pattern for each in complete if not each.holds_hard_labels()]
        raise UnclearColumnsError(f"{table.label} holds only labels, and no predictions", choices)
    raise _unclear(table, "predictions", complete, candidates)


def _refuse_numbered_predictions(table: Table, findings: Sequence[str]) -> None:
    """Rejects a table with columns like `pred_0` to `pred_11`, whose named columns are probably labels."""
    stems: dict[str, list[str]] = {}
    for name in table.header:
        if _PREDICTION.search(stem := re.sub(r"\d+", "", finding_key(name))):
            stems.setdefault(stem, []).append(name)
    for names in stems.values():
        if len(names) == len(findings) > 1 and not finding_sets(names, findings):
            raise TableError(
                f"{table.label} does not show which finding each of {names[0]} to {names[-1]} predicts",
                f"list them in the findings' order, as in `oof: {{file: FILE, columns: [{names[0]}, ...]}}`",
            )


def label_columns(table: Table, findings: Sequence[str], columns: ColumnsSetting = None) -> ColumnSet:
    """Chooses a table's label columns.

    Raises TableError if that is ambiguous or a value is outside [0, 1].
    """
    chosen = _declared(table, findings, columns) or _find_labels(table, findings)
    chosen.check_unit_range(chosen.values, "a label is from 0 to 1, or blank where it is not known")
    return chosen


def _find_labels(table: Table, findings: Sequence[str]) -> ColumnSet:
    sets = _column_sets(table, findings)
    complete = [each for each in sets if each.is_complete]
    candidates = [each for each in complete if each.named_as in ("labels", None)]
    named = [each for each in sets if each.named_as == "labels"]
    if not candidates:
        # Predictions may serve as labels, but not in place of labels that lack a column.
        incomplete = [each for each in sets if each.named_as == "labels" or not each.affix]
        candidates = incomplete[:1] or complete or sets[:1]
    if len(candidates) > 1:
        candidates = [each for each in candidates if each in named or _may_be_labels(each)]
    if len(candidates) == 1:
        return candidates[0]
    raise _unclear(table, "labels", complete, candidates)


def _may_be_labels(columns: ColumnSet) -> bool:
    """Whether the values look like labels rather than predictions.

    Soft labels have at most two decimals, and predictions have more.
    """
    try:
        return np.allclose(columns.values, columns.values.round(2), rtol=0, atol=1e-6, equal_nan=True)
    except TableError:
        return not columns.affix


def _column_sets(table: Table, findings: Sequence[str]) -> list[ColumnSet]:
    """Groups a table's columns by their prefix and suffix, with the largest set first."""
    sets = finding_sets(table.header, findings)
    if not sets:
        raise table.missing_column(", ".join(findings), "a table has one column for each finding")
    # A pandas merge adds `_x` and `_y`, and this `y` does not mean a label.
    if f"{FINDING}x" in sets and f"{FINDING}y" in sets:
        sets = {key.replace(f"{FINDING}y", "merged"): found for key, found in sets.items()}
    return [ColumnSet(table, findings, key.replace(FINDING, ""), found) for key, found in sets.items()]


def _declared(table: Table, findings: Sequence[str], columns: ColumnsSetting) -> ColumnSet | None:
    if columns is None:
        return None
    if isinstance(columns, str):
        pattern = columns if FINDING in columns else f"{columns}[{FINDING}]"
        names = [pattern.replace(FINDING, finding) for finding in findings]
    elif is_npz(table.label):
        return None  # `parse_npz` has already used the list to name the columns.
    else:
        names = _in_finding_order(table, findings, columns)
    positions = {finding: table.find(name) for finding, name in zip(findings, names, strict=True)}
    found = {finding: [position] for finding, position in positions.items() if position is not None}
    if len(found) < len(findings):
        missing = next(name for name in names if table.find(name) is None)
        patterns = [each.pattern for each in _column_sets(table, findings) if each.is_complete]
        raise table.missing_column(missing, f"`columns` may be {' or '.join(patterns)}" if patterns else None)
    return ColumnSet(table, findings, finding_key(columns if isinstance(columns, str) else ""), found)


def _in_finding_order(table: Table, findings: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Orders the listed columns by finding: by their names if they name findings, or else by position."""
    listed = listed_findings(list(columns), findings) or [None] * len(columns)
    if len(columns) == len(findings) == len(set(map(finding_key, columns))):
        if set(listed) == set(findings):
            return [columns[listed.index(finding)] for finding in findings]
        if all(name in (None, finding) for name, finding in zip(listed, findings, strict=True)):
            return list(columns)
    raise TableError(f"`columns` must list one column of {table.label} for each of {', '.join(findings)}")


def _unclear(table: Table, kind: str, sets: Sequence[ColumnSet], likely: Sequence[ColumnSet]) -> TableError:
    patterns = ", ".join(repr(each.pattern) for each in sets)
    message = f"{table.label} does not show which of its columns hold the {kind}: it has {patterns}"
    return UnclearColumnsError(message, [each.pattern for each in likely or sets])
