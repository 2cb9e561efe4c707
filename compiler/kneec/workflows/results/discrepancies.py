"""Compares a run's receipt and files with the plan that was pushed."""

from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from kneec.workflows.results.receipts import find_receipt
from kneec_runtime.blend import Scores, member_coverage, submission_scores
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import MEMBERS, RECEIPT, SUBMISSION, oof_file
from kneec_runtime.plan.receipt import Receipt
from kneec_runtime.tables.cells import numbers
from kneec_runtime.tables.csv_file import read_csv
from kneec_runtime.tables.table import TableError

_TOLERANCE = 1e-6
"""For the rounding of another machine's numpy."""


def discrepancies(plan: Plan, sha256: str | None, folder: Path) -> list[str]:
    """Lists each way in which a run departed from its plan. `sha256` is the plan's hash at the push."""
    if (receipt := find_receipt(folder)) is None:
        return [f"the run left no readable {RECEIPT}"]
    if receipt.plan != sha256:
        return [f"the receipt is for another plan, {receipt.plan[:12]}"]
    if receipt.status != "ok":
        return [receipt.error or "the run failed"]
    if receipt.synthetic or receipt.stand_ins:
        return ["the run used phantom studies or stand-in weights"]
    problems = [*_members(plan, receipt), *_rows(plan, receipt, folder)]
    return [*problems, *_predictions(plan, receipt, folder)] if plan.task.runs_every_member else problems


def _members(plan: Plan, receipt: Receipt) -> Iterator[str]:
    """Yields a message for each member that did not run with its planned weights, studies and windows."""
    records = {record.name: record for record in (*receipt.members, *receipt.steps)}
    predicted = receipt.studies - len(receipt.damage.failed)
    for family in plan.steps_and_families:
        for member in family.members:
            if (record := records.pop(member.name, None)) is None:
                yield f"{member.name} did not run"
                continue
            if set(record.hashes.values()) != {part.sha256 for part in family.parts(member)}:
                yield f"{member.name} loaded other weights than those locked"
            # In an OOF run a member predicts only the studies that it held out, which may be none.
            if plan.task.runs_every_member and record.studies != predicted:
                yield f"{member.name} predicted {record.studies} of {predicted} studies"
            if record.studies and not family.is_step and record.windows != [family.windows]:
                given = " or ".join(map(str, record.windows)) or "no"
                yield f"{member.name} was given {given} windows, not {family.windows}"
    yield from (f"{name} ran but is not in the plan" for name in records)


def _rows(plan: Plan, receipt: Receipt, folder: Path) -> Iterator[str]:
    is_oof = plan.task.kind == "oof"
    expected = receipt.studies - (0 if plan.task.runs_every_member else len(receipt.damage.failed))
    if receipt.rows != expected or not expected:
        yield f"the receipt counts {receipt.rows} rows for {expected} studies"
    for name in [oof_file(family.name) for family in plan.families] if is_oof else ():
        if not (folder / name).is_file():
            yield f"the run left no {name}"


def _predictions(plan: Plan, receipt: Receipt, folder: Path) -> Iterator[str]:
    """Checks that every member predicted every study, and that the submission is their planned blend."""
    try:
        with (folder / MEMBERS).open("rb") as file, np.load(file) as archive:
            studies, members, predictions = (archive[key] for key in ("studies", "members", "predictions"))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        yield f"the run left no readable {MEMBERS}"
        return
    shape = (len(plan.members), receipt.studies, len(plan.competition.findings))
    if members.tolist() != [member.name for member in plan.members] or predictions.shape != shape:
        yield f"{MEMBERS} does not hold the planned members for {receipt.studies} studies"
        return
    predicted = [study not in receipt.damage.failed for study in studies.tolist()]
    lacking = member_coverage(plan) & ~np.isfinite(predictions[:, predicted]).all(axis=1)
    if incomplete := members[lacking.any(axis=1)].tolist():
        yield f"{MEMBERS} lacks predictions of {', '.join(incomplete)}"
    elif plan.task.kind == "submit":
        yield from _submission(plan, studies.tolist(), submission_scores(plan, predictions), folder)


def _submission(plan: Plan, studies: list[str], expected: Scores, folder: Path) -> Iterator[str]:
    findings = plan.competition.findings
    header = [plan.competition.columns.study, *findings]
    try:
        table = read_csv(folder / SUBMISSION, header)
        if list(table.header) != header:
            yield f"{SUBMISSION} has other columns than the competition"
            return
        scores = np.column_stack([numbers(table, position) for position in range(1, len(header))])
    except TableError as error:
        yield f"{SUBMISSION} is not a table of scores: {error.message}"
        return
    rows = table.texts(0)
    if not ((scores >= 0) & (scores <= 1)).all():
        yield f"{SUBMISSION} has a score that is missing or outside [0, 1]"
    elif sorted(rows) != sorted(studies):
        yield f"{SUBMISSION} does not have one row for each of the {len(studies)} studies"
    else:
        errors = np.abs(scores[np.argsort(rows)] - expected[np.argsort(studies)]).max(axis=0)
        if wrong := [name for name, error in zip(findings, errors, strict=True) if error > _TOLERANCE]:
            yield f"{SUBMISSION} is not the planned blend of {MEMBERS} in {', '.join(wrong)}"
