"""Polls Kaggle for the run and the submission of one ledger entry, and records their results."""

import re
import time
from datetime import datetime

from kneec.kaggle import kernels
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.failures import RequestRefused, RequestUnanswered
from kneec.kaggle.locks import exclusive_lock
from kneec.kaggle.progress import note
from kneec.kaggle.waiting import WAITS, listing_delay_left, polls
from kneec.ledger import Ledger, LedgerEntry, PushOutcome
from kneec.ledger.entry import now
from kneec.workflows.push.sending import find_lost_push
from kneec.workflows.results import outputs
from kneec.workflows.results.advice import push_command
from kneec.workflows.results.discrepancies import discrepancies
from kneec.workflows.results.receipts import read_receipt
from kneec.workflows.results.run_state import describe_run
from kneec.workflows.submit import submitting

_TIMEOUT = re.compile(
    r"exceeded (the )?(max\w* )?allowed (runtime|execution)|timeout|timed out", re.IGNORECASE
)
_MAX_RECORDED_PROBLEMS = 10


def follow(
    kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, *, wait: bool, await_run: bool = False
) -> LedgerEntry:
    """Updates the entry with what has happened to its run and its submission, and returns it.

    By default it asks Kaggle once. With `wait` it polls until both have ended, and with `await_run` until the
    run has.
    """
    kaggle.require_account()  # Without one, Kaggle answers as if the kernel did not exist.
    try:
        return _follow(kaggle, ledger, entry, wait, await_run)
    except KeyboardInterrupt as interrupt:
        if entry.is_pending:
            interrupt.add_note(
                f"Ctrl-C does not stop anything on Kaggle; repeat the command to keep following {entry.label}"
            )
        raise


def _follow(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, wait: bool, await_run: bool) -> LedgerEntry:
    reported_state, reported_at, answered_at = "", 0.0, time.time()
    last_queued: datetime | None = None
    for turn in polls():
        try:
            with exclusive_lock(f"kernel {entry.kernel}"):
                # A laptop may have slept since the last look.
                watched = turn > 0 and time.time() - answered_at < WAITS.longest_delay + WAITS.timeout
                entry, state = _poll(kaggle, ledger, ledger.latest(entry), watched)
            if not entry.is_pending:
                break
            last_queued = now() if state == "queued" else last_queued
            if state != reported_state or time.time() - reported_at >= WAITS.report_interval:
                note(f"{entry.label}: {describe_run(kaggle, ledger, entry, state, last_queued)}")
                reported_state, reported_at = state, time.time()
            answered_at = time.time()
        except (RequestRefused, RequestUnanswered) as failure:
            is_temporary = isinstance(failure, RequestUnanswered) or failure.status == 429
            if not is_temporary or turn == 0 or time.time() - answered_at > WAITS.outage:
                raise
            if failure.reason != reported_state:
                note(f"{entry.label}: {(reported_state := failure.reason)}; still trying")
        if not (wait or (await_run and entry.outcome == "running")):
            break
    return entry


def _poll(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, watched: bool) -> tuple[LedgerEntry, str]:
    """Asks Kaggle once, and returns the updated entry with its state."""
    if entry.outcome == "pushing":
        entry = find_lost_push(kaggle, ledger, entry)
    if entry.outcome == "running":
        return _poll_run(kaggle, ledger, entry)
    if entry.outcome == "submitting":
        entry = submitting.find_lost_submission(kaggle, ledger, entry)
    # A scored submission is polled too, because its private score appears when the competition closes.
    if entry.submission:
        entry = _poll_submission(kaggle, ledger, entry, watched)
    return entry, entry.outcome


def _poll_run(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry) -> tuple[LedgerEntry, str]:
    assert entry.kernel and entry.version
    try:
        state, reason = kernels.run_state(kaggle, entry.kernel, entry.version)
    except RequestRefused as refusal:
        if not refusal.is_absent:
            raise
        if listing_delay_left(entry.pushed):
            return entry, "queued"
        if outputs.pushed_script(kaggle, entry):
            raise RequestUnanswered(
                refusal.reason, help="the kernel is still there; run the command again"
            ) from None
        help = (
            f"the kernel was deleted, or {kaggle.user} may not see it; "
            f"`{push_command(ledger, entry)}` pushes it again"
        )
        raise RequestRefused(refusal.reason, refusal.status, help) from None
    if state not in kernels.ENDED_STATES:
        return entry, state.replace("_", " ")
    plan = outputs.pushed_plan(kaggle, entry)
    folder = outputs.fetch_outputs(kaggle, entry, plan, is_complete=state == "complete")
    if folder is None and state == "complete":
        hidden = "finished, but Kaggle lists no output while another version of the kernel runs"
        return entry, f"{hidden}. Wait for that version, or stop it at {entry.url}"
    problems = discrepancies(plan, entry.plan, folder) if folder else []
    if state != "complete":
        problems.insert(0, reason or f"Kaggle ended the run with {state.replace('_', ' ')}")
    if problems or folder is None:
        return ledger.update(
            entry, outcome=_failure(reason, "failed"), error=_summary(kaggle, problems)
        ), state
    receipt = read_receipt(folder)
    measured = {"measured_minutes": round(receipt.seconds.total / 60, 2), "measured_studies": receipt.studies}
    return ledger.update(entry, outcome="passed", error=None, **measured), state


def _summary(kaggle: Kaggle, problems: list[str]) -> str:
    """Joins the first few problems into the text that the ledger records."""
    first, rest = problems[:_MAX_RECORDED_PROBLEMS], problems[_MAX_RECORDED_PROBLEMS:]
    return kaggle.redact("\n".join([*first, f"and {len(rest)} more"] if rest else first))


def _poll_submission(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, watched: bool) -> LedgerEntry:
    if (result := submitting.find_result(kaggle, entry)) is None:
        return entry
    scores = {"public_score": result.public, "private_score": result.private}
    changes: dict[str, object] = {key: score for key, score in scores.items() if score is not None}
    if entry.outcome == "scoring":
        minutes = entry.submitted and round(max((now() - entry.submitted).total_seconds(), 0) / 60, 1)
        changes |= {"result_minutes": minutes, "result_late": not watched}
    outcome = _failure(result.error, "error") if result.error else "scored"
    return ledger.update(entry, outcome=outcome, error=result.error or None, **changes)


def _failure(reason: str, otherwise: PushOutcome) -> PushOutcome:
    """Returns `timeout` if Kaggle's reason mentions one, since Kaggle has no separate state for it."""
    return "timeout" if _TIMEOUT.search(reason) else otherwise
