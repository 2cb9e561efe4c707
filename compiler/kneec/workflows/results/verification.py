"""Holds what a run left against the Plan."""

import csv
from collections.abc import Iterator
from pathlib import Path

from kneec.workflows.results.receipts import find_receipt
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import RECEIPT, SUBMISSION, oof_file
from kneec_runtime.plan.receipt import Receipt


def discrepancies(plan: Plan, sha256: str | None, folder: Path) -> list[str]:
    """Empty for a run that did all that was planned. `sha256` is the plan's hash at the push."""
    if (receipt := find_receipt(folder)) is None:
        return [f"the run left no readable {RECEIPT}"]
    if receipt.plan != sha256:
        return [f"the receipt is for another plan, {receipt.plan[:12]}"]
    if receipt.status != "ok":
        return [receipt.error or "the run failed"]
    if receipt.synthetic or receipt.stand_ins:
        return ["the run used phantom studies or stand-in weights"]
    return [*_members(plan, receipt), *_contributors(plan, receipt), *_rows(plan, receipt, folder)]


def _members(plan: Plan, receipt: Receipt) -> Iterator[str]:
    records = {record.name: record for record in receipt.members}
    predicted = receipt.studies - len(receipt.damage.failed)
    for family in plan.families:
        for member in family.members:
            if (record := records.pop(member.name, None)) is None:
                yield f"{member.name} did not run"
                continue
            if set(record.hashes.values()) != {part.sha256 for part in family.parts(member)}:
                yield f"{member.name} loaded other weights than those locked"
            # In an OOF run a member predicts only the studies that it held out, which may be none.
            if plan.task.kind != "oof" and record.studies != predicted:
                yield f"{member.name} predicted {record.studies} of {predicted} studies"
            if record.studies and record.windows != [family.windows]:
                given = " or ".join(map(str, record.windows)) or "no"
                yield f"{member.name} was given {given} windows, not {family.windows}"
    yield from (f"{name} ran but is not in the plan" for name in records)


def _contributors(plan: Plan, receipt: Receipt) -> Iterator[str]:
    for finding, members in plan.member_shares().items() if plan.task.kind != "oof" else ():
        counted = set(receipt.contributors.get(finding, ()))
        if missing := sorted(members.keys() - counted):
            yield f"{finding} was blended without {', '.join(missing)}"
        if extra := sorted(counted - members.keys()):
            yield f"{finding} was also blended from {', '.join(extra)}"


def _rows(plan: Plan, receipt: Receipt, folder: Path) -> Iterator[str]:
    is_oof = plan.task.kind == "oof"
    expected = receipt.studies - (len(receipt.damage.failed) if is_oof else 0)
    if receipt.rows != expected or not expected:
        yield f"the receipt counts {receipt.rows} rows for {expected} studies"
    if plan.task.kind == "submit":
        yield from _submission(plan, expected, folder / SUBMISSION)
    for name in [oof_file(family.name) for family in plan.families] if is_oof else ():
        if not (folder / name).is_file():
            yield f"the run left no {name}"


def _submission(plan: Plan, studies: int, path: Path) -> Iterator[str]:
    competition = plan.competition
    try:
        header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
        scores = [[float(cell) for cell in row[1:]] for row in rows]
    except FileNotFoundError:
        yield f"the run left no {SUBMISSION}"
        return
    except (ValueError, csv.Error):
        yield f"{SUBMISSION} is not a table of scores"
        return
    if header != [competition.columns.study, *competition.findings]:
        yield f"{SUBMISSION} has other columns than the competition"
    elif any(len(row) != len(competition.findings) or not all(0 <= x <= 1 for x in row) for row in scores):
        yield f"{SUBMISSION} has a score that is missing or outside [0, 1]"
    elif len(rows) != studies or len({row[0] for row in rows}) != studies:
        yield f"{SUBMISSION} does not have one row for each of the {studies} studies"
