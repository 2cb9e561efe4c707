"""One entry of the ledger with its receipt, and the ledger as a whole."""

import shlex
from pathlib import Path

from rich.table import Table

from kneec.base.errors import printable
from kneec.base.text import counted
from kneec.cli.options import echo_json
from kneec.cli.views.tables import console, table
from kneec.ledger import Entry
from kneec_runtime.plan.layout import RECEIPT
from kneec_runtime.plan.receipt import Receipt

TRIAL = "TRIAL: this plan may not finish in time"


def print_entry(entry: Entry, spec: Path | None, folder: Path | None, receipt: Receipt | None) -> None:
    out = console()
    out.print(
        printable("; ".join([f"{entry.label}: {_verdict(entry)}", *[TRIAL] * entry.trial])), style="bold"
    )
    facts = {
        "kernel": entry.version and f"https://www.kaggle.com/code/{entry.kernel}",
        "plan": f"{(entry.plan or '')[:12]}, {_number(entry.planned_minutes)} planned minutes",
        "receipt": receipt and _counts(receipt),
        "lanes": receipt and ", ".join(f"{lane.name} ({lane.precision})" for lane in receipt.lanes),
        "slowed": receipt and _setbacks(receipt),
        "files": folder,
        "result": entry.result_minutes is not None and f"after {_result_minutes(entry)} minutes",
        "next": _next_step(entry, spec, folder),
    }
    for name, fact in facts.items():
        if fact:
            out.print(printable(f"{name:9}{fact}"), soft_wrap=True)
    if receipt and receipt.studies and entry.planned_terms and entry.planned_studies:
        out.print("", _minutes(entry.planned_terms, entry.planned_studies, receipt), sep="\n")
        if entry.task == "submit":
            out.print(
                "So few studies say little of the hidden set; `kneec push --rehearse 200` measures more."
            )


def _verdict(entry: Entry) -> str:
    scores = {"public": entry.public_score, "private": entry.private_score}
    given = [f"{board} score {score:g}" for board, score in scores.items() if score is not None]
    return ", ".join(given) or entry.outcome


def _counts(receipt: Receipt) -> str:
    damage = receipt.damage
    return (
        f"{counted(len(receipt.members), 'member')}, {counted(receipt.rows, 'row')}; hashes, windows and "
        f"contributors as planned; {len(damage.degraded)} studies degraded, {len(damage.failed)} failed"
    )


def _setbacks(receipt: Receipt) -> str:
    """What gives the right answer, but more slowly than planned."""
    counts = {
        "batches redone in fp32": sum(lane.fp32_batches for lane in receipt.lanes),
        "batches halved for memory": sum(lane.out_of_memory for lane in receipt.lanes),
        "workers replaced": receipt.restarts,
    }
    return "; ".join(f"{what}: {count}" for what, count in counts.items() if count)


def _next_step(entry: Entry, spec: Path | None, folder: Path | None) -> str | None:
    if entry.is_pending:
        return f"kneec status {entry.name} --wait"
    if entry.outcome != "passed":
        return None
    if entry.task == "submit":
        return f"kneec submit {entry.name} --wait"
    return shlex.join(["kneec", "calibrate", str(spec), "--from", str(folder / RECEIPT)]) if folder else None


def _minutes(planned: dict[str, float], studies: int, receipt: Receipt) -> Table:
    seconds, streaming = receipt.seconds, planned.get("decode", 0) + planned.get("gpu", 0)
    rows = {
        "setup, min": (planned.get("setup", 0), seconds.setup / 60),
        "decode + gpu, min": (streaming, seconds.studies / 60),
        "aggregation, min": (planned.get("aggregation", 0), seconds.aggregation / 60),
        "total, min": (sum(planned.values()), seconds.total / 60),
        "a study, s": (60 * streaming / studies, seconds.studies / receipt.studies),
    }
    planned_for, measured_on = (counted(count, "study", "studies") for count in (studies, receipt.studies))
    minutes = table("", f">planned, {planned_for}", f">measured, {measured_on}")
    for name, figures in rows.items():
        minutes.add_row(name, *(f"{figure:.2f}" for figure in figures))
    return minutes


def echo_entry(entry: Entry, folder: Path | None, receipt: Receipt | None) -> None:
    files = {"folder": folder and str(folder), "receipt": receipt and receipt.model_dump(mode="json")}
    echo_json({"format": 1, **entry.model_dump(mode="json"), **files})


def echo_ledger(entries: list[Entry]) -> None:
    echo_json({"format": 1, "entries": [entry.model_dump(mode="json") for entry in entries]})


def print_ledger(entries: list[Entry]) -> None:
    headers = ("pushed", "kernel", "plan", "commit", ">planned\nmin", "outcome", ">public", ">private")
    listing = table(*headers, ">result\nmin", "note")
    for entry in entries:
        commit, dirty, _ = (entry.commit or "").partition("-dirty")
        remarks = ["TRIAL" * entry.trial, entry.note, (entry.error or "").partition("\n")[0][:80]]
        cells = (
            f"{entry.pushed:%Y-%m-%d %H:%M}" if entry.pushed else "",
            entry.label,
            (entry.plan or "")[:8],
            commit[:8] + dirty,
            _number(entry.planned_minutes),
            entry.outcome,
            *("" if score is None else f"{score:g}" for score in (entry.public_score, entry.private_score)),
            _result_minutes(entry),
            "; ".join(filter(None, remarks)),
        )
        listing.add_row(*map(printable, cells))
    console().print(listing)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


def _result_minutes(entry: Entry) -> str:
    return ("at most " if entry.result_late else "") + _number(entry.result_minutes)
