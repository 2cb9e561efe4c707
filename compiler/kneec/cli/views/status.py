"""The output of `kneec status`, `push` and `submit`: one push with its receipt, or the whole ledger."""

from dataclasses import asdict, dataclass
from pathlib import Path

from rich.table import Table

from kneec.base.errors import printable
from kneec.base.portable import command_line
from kneec.base.text import counted
from kneec.cli.options import echo_json
from kneec.cli.views.tables import console, table
from kneec.ledger import Ledger, LedgerEntry
from kneec.workflows.results.advice import entry_command, push_command
from kneec.workflows.results.projection import Projection, project_hidden_run
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import RECEIPT
from kneec_runtime.plan.receipt import Receipt

TRIAL = "TRIAL: this plan may not finish in time"


@dataclass(frozen=True)
class PassedRun:
    """The plan and the receipt of a run on Kaggle that passed its checks."""

    plan: Plan
    receipt: Receipt

    @property
    def projection(self) -> Projection | None:
        return project_hidden_run(self.plan, self.receipt)


def print_entry(ledger: Ledger, entry: LedgerEntry, folder: Path | None, run: PassedRun | None) -> None:
    """Prints the state of one push, what its run measured, and the command to run next."""
    out, receipt = console(), run.receipt if run else None
    out.print(
        printable("; ".join([f"{entry.label}: {_verdict(entry)}", *[TRIAL] * entry.trial])), style="bold"
    )
    facts = {
        "kernel": entry.version and entry.url,
        "plan": f"{(entry.plan or '')[:12]}, expected to take {_number(entry.planned_minutes)} minutes",
        "receipt": receipt and _counts(receipt),
        "lanes": receipt and ", ".join(f"{lane.name} ({lane.precision})" for lane in receipt.lanes),
        "slowed by": receipt and _setbacks(receipt),
        "full run": run and _projected(run.projection),
        "files": folder,
        "result came": entry.result_minutes is not None and f"after {_result_minutes(entry)} minutes",
        "next": _next_step(ledger, entry, folder, run),
    }
    for name, fact in facts.items():
        if fact:
            out.print(printable(f"{name:13}{fact}"), soft_wrap=True)
    if run and (routes := _routes(run)).row_count:
        out.print("", routes, sep="\n")
    if receipt and receipt.studies and entry.planned_terms and entry.planned_studies:
        out.print("", _minutes(entry.planned_terms, entry.planned_studies, receipt), sep="\n")


def _projected(projection: Projection | None) -> str | None:
    if projection is None:
        return None
    side = "over" if projection.minutes > projection.limit_minutes else "within"
    return (
        f"projected to take {projection.minutes:.1f} minutes for {projection.studies:,} studies at the "
        f"measured {projection.seconds_per_study:.2f} s a study, "
        f"{side} the limit of {projection.limit_minutes:g}"
    )


def _routes(run: PassedRun) -> Table:
    """A table of how each family was run. A family has several rows if its members or lanes differed."""
    rows = table("family", "how it ran", "why")
    for family in run.plan.families:
        records = (lane.routes.get(member.name) for lane in run.receipt.lanes for member in family.members)
        for route, reason in {record.route: record.reason for record in records if record}.items():
            rows.add_row(*map(printable, (family.name, route, reason)))
    return rows


def _verdict(entry: LedgerEntry) -> str:
    scores = {"public": entry.public_score, "private": entry.private_score}
    given = [f"{board} score {score:g}" for board, score in scores.items() if score is not None]
    return ", ".join(given) or entry.outcome


def _counts(receipt: Receipt) -> str:
    damage = receipt.damage
    return (
        f"{counted(len(receipt.members), 'member')}, {counted(receipt.rows, 'row')}; hashes, windows and "
        f"blend as planned; {len(damage.degraded)} studies had damaged input, {len(damage.failed)} failed"
    )


def _setbacks(receipt: Receipt) -> str:
    """Lists the recoveries that slowed the run without changing its predictions."""
    counts = {
        "batches redone in fp32": sum(lane.fp32_batches for lane in receipt.lanes),
        "batches halved for memory": sum(lane.out_of_memory for lane in receipt.lanes),
        "workers replaced": receipt.restarts,
    }
    return "; ".join(f"{what}: {count}" for what, count in counts.items() if count)


def _next_step(ledger: Ledger, entry: LedgerEntry, folder: Path | None, run: PassedRun | None) -> str | None:
    if entry.is_pending:
        return entry_command("status", ledger, entry, "--wait")
    if entry.outcome != "passed":
        return None
    if entry.task == "verify":
        return push_command(ledger, entry)
    is_too_slow = run and run.projection and run.projection.is_clearly_over and not entry.trial
    if entry.task == "submit" and not is_too_slow:
        return entry_command("submit", ledger, entry, "--wait")
    spec = str(ledger.spec_of(entry))
    return command_line("kneec", "calibrate", spec, "--from", folder / RECEIPT) if folder else None


def _minutes(planned: dict[str, float], studies: int, receipt: Receipt) -> Table:
    seconds, streaming = receipt.seconds, planned.get("decode", 0) + planned.get("gpu", 0)
    rows = {
        "starting up, minutes": (planned.get("setup", 0), seconds.setup / 60),
        "predicting, minutes": (streaming, seconds.studies / 60),
        "blending, minutes": (planned.get("aggregation", 0), seconds.aggregation / 60),
        "total, minutes": (sum(planned.values()), seconds.total / 60),
        "seconds per study": (60 * streaming / studies, seconds.studies / receipt.studies),
    }
    planned_for, measured_on = (counted(count, "study", "studies") for count in (studies, receipt.studies))
    minutes = table("", f">planned, {planned_for}", f">measured, {measured_on}")
    for name, figures in rows.items():
        minutes.add_row(name, *(f"{figure:.2f}" for figure in figures))
    return minutes


def echo_entry(entry: LedgerEntry, folder: Path | None, run: PassedRun | None) -> None:
    """Prints one push and its receipt as JSON."""
    details = {
        "folder": folder and str(folder),
        "receipt": run and run.receipt.model_dump(mode="json"),
        "projection": asdict(run.projection) if run and run.projection else None,
    }
    echo_json({"format": 1, **entry.model_dump(mode="json"), **details})


def echo_ledger(entries: list[LedgerEntry]) -> None:
    """Prints every push as JSON."""
    echo_json({"format": 1, "entries": [entry.model_dump(mode="json") for entry in entries]})


def print_ledger(entries: list[LedgerEntry]) -> None:
    """Prints a table with a row for each push."""
    headers = ("pushed", "kernel", "plan", "commit", ">expected\nminutes", "outcome", ">public", ">private")
    listing = table(*headers, ">minutes\nto result", "note")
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


def _result_minutes(entry: LedgerEntry) -> str:
    return ("at most " if entry.result_late else "") + _number(entry.result_minutes)
