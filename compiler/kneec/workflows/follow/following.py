"""Follows one entry of the ledger until Kaggle is done with it."""

import re
import time
from pathlib import Path

from kneec.kaggle import kernels
from kneec.kaggle.cache import exclusive
from kneec.kaggle.connection import Kaggle, Refused, Unanswered
from kneec.kaggle.progress import note
from kneec.kaggle.waiting import WAITS, listing_delay_left, polls
from kneec.ledger import Entry, Ledger, Outcome
from kneec.ledger.entry import now
from kneec.workflows.push.pushing import find_lost_push
from kneec.workflows.results import outputs
from kneec.workflows.results.receipts import find_receipt
from kneec.workflows.results.verification import discrepancies
from kneec.workflows.submit import submitting

_ENDED = ("complete", "error", "cancel_acknowledged")
_TIMEOUT = re.compile(
    r"exceeded (the )?(max\w* )?allowed (runtime|execution)|timeout|timed out", re.IGNORECASE
)
_MAX_RECORDED_PROBLEMS = 10


def follow(kaggle: Kaggle, ledger: Ledger, entry: Entry, *, wait: bool, await_run: bool = False) -> Entry:
    """Records what has happened to the run and its submission.

    It looks once, or with `wait` until both have ended, or with `await_run` until the run has.
    """
    try:
        return _follow(kaggle, ledger, entry, wait, await_run)
    except KeyboardInterrupt as interrupt:
        if entry.is_pending:
            interrupt.add_note(f"Ctrl-C stops nothing on Kaggle; repeat the command to follow {entry.label}")
        raise


def _follow(kaggle: Kaggle, ledger: Ledger, entry: Entry, wait: bool, await_run: bool) -> Entry:
    said, heard = "", time.time()
    for turn in polls():
        try:
            with exclusive(f"kernel {entry.kernel}"):
                # A laptop may have slept since the last look.
                watched = turn > 0 and time.time() - heard < WAITS.longest_delay + WAITS.timeout
                entry, state = _look(kaggle, ledger, ledger.latest(entry), watched)
            heard = time.time()
        except (Refused, Unanswered) as failure:
            is_passing = isinstance(failure, Unanswered) or failure.status == 429
            if not is_passing or turn == 0 or time.time() - heard > WAITS.outage:
                raise
            state = f"{failure.reason}; still trying"
        if not entry.is_pending:
            break
        if state != said:
            note(f"{entry.label}: {(said := state)}")
        if not (wait or (await_run and entry.outcome == "running")):
            break
    return entry


def _look(kaggle: Kaggle, ledger: Ledger, entry: Entry, watched: bool) -> tuple[Entry, str]:
    if entry.outcome == "pushing":
        entry = find_lost_push(kaggle, ledger, entry)
    if entry.outcome == "running":
        return _look_at_run(kaggle, ledger, entry)
    if entry.outcome == "submitting":
        entry = submitting.find_lost_submission(kaggle, ledger, entry)
    # Also after its result: the private score comes when the competition closes.
    if entry.submission:
        entry = _look_at_submission(kaggle, ledger, entry, watched)
    return entry, entry.outcome


def _look_at_run(kaggle: Kaggle, ledger: Ledger, entry: Entry) -> tuple[Entry, str]:
    assert entry.kernel and entry.version
    try:
        state, reason = kernels.run_state(kaggle, entry.kernel, entry.version)
    except Refused as refusal:
        if not refusal.is_absent:
            raise
        if listing_delay_left(entry.pushed):
            return entry, "queued"
        help = f"it was deleted, or {kaggle.user} may not see it; `kneec push` sends it anew"
        raise Refused(refusal.reason, refusal.status, help) from None
    if state not in _ENDED:
        return entry, state.replace("_", " ")
    plan = outputs.pushed_plan(kaggle, entry)
    folder = outputs.fetch_outputs(kaggle, entry, plan, is_complete=state == "complete")
    faults = discrepancies(plan, entry.plan, folder)
    if state != "complete":
        faults.insert(0, reason or f"Kaggle ended the run with {state.replace('_', ' ')}")
    return _record_run(kaggle, ledger, entry, folder, faults, _failure(reason, "failed")), state


def _record_run(
    kaggle: Kaggle, ledger: Ledger, entry: Entry, folder: Path, faults: list[str], failure: Outcome
) -> Entry:
    if len(faults) > _MAX_RECORDED_PROBLEMS:
        faults = [*faults[:_MAX_RECORDED_PROBLEMS], f"and {len(faults) - _MAX_RECORDED_PROBLEMS} more"]
    receipt = find_receipt(folder)
    return ledger.update(
        entry,
        outcome=failure if faults else "passed",
        error=kaggle.redact("\n".join(faults)) or None,
        measured_minutes=round(receipt.seconds.total / 60, 2) if receipt and not faults else None,
        measured_studies=receipt.studies if receipt and not faults else None,
    )


def _look_at_submission(kaggle: Kaggle, ledger: Ledger, entry: Entry, watched: bool) -> Entry:
    if (result := submitting.find_result(kaggle, entry)) is None:
        return entry
    scores = {"public_score": result.public, "private_score": result.private}
    changes: dict[str, object] = {key: score for key, score in scores.items() if score is not None}
    if entry.outcome == "scoring":
        minutes = entry.submitted and round(max((now() - entry.submitted).total_seconds(), 0) / 60, 1)
        changes |= {"result_minutes": minutes, "result_late": not watched}
    outcome = _failure(result.error, "error") if result.error else "scored"
    return ledger.update(entry, outcome=outcome, error=result.error or None, **changes)


def _failure(reason: str, otherwise: Outcome) -> Outcome:
    """Kaggle has no state for a timeout; only its words tell."""
    return "timeout" if _TIMEOUT.search(reason) else otherwise


def fetch_again(kaggle: Kaggle, entry: Entry) -> None:
    """For a run whose end was seen in another folder or on another machine."""
    if entry.version and entry.outcome != "running" and not outputs.is_fetched(entry):
        with exclusive(f"kernel {entry.kernel}"):
            if outputs.pushed_script(kaggle, entry) and _has_ended(kaggle, entry):
                outputs.fetch_outputs(kaggle, entry, outputs.pushed_plan(kaggle, entry), is_complete=False)


def _has_ended(kaggle: Kaggle, entry: Entry) -> bool:
    assert entry.kernel and entry.version
    return kernels.run_state(kaggle, entry.kernel, entry.version)[0] in _ENDED
