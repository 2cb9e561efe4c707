"""Reports whether an unfinished run on Kaggle is queued, working or stalled."""

from datetime import datetime

from kneec.base.text import counted
from kneec.kaggle import kernels
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.waiting import WAITS
from kneec.ledger import Ledger, LedgerEntry
from kneec.ledger.entry import now
from kneec.workflows.results.advice import push_command

_LONGEST_LOG_LINE = 200


def describe_run(
    kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, state: str, last_queued: datetime | None = None
) -> str:
    """Describes what an unfinished run is doing, and what the user can do about it.

    `last_queued` is when the run was last seen in the queue. Time before that does not count as a stall.
    """
    assert entry.kernel
    waited = _seconds_since(entry.pushed)
    if waited < WAITS.stall or state not in ("queued", "running"):
        return state
    text = f"{state}, {counted(int(waited // 60), 'minute')} after the push"
    if state == "queued":
        return f"{text}. Kaggle's queue can take hours, and pushing again does not shorten it."
    if log := kernels.list_output(kaggle, entry.kernel, entry.version)[1].strip():
        return f"{text}. Its log ends with: {log.splitlines()[-1][:_LONGEST_LOG_LINE]}"
    if _seconds_since(last_queued) < WAITS.stall:
        return text
    return (
        f"{text}, with an empty log. If {entry.url} shows no log either, the run has stalled: "
        f"replace it with `{push_command(ledger, entry, '--again')}`."
    )


def looks_stalled(kaggle: Kaggle, entry: LedgerEntry) -> bool:
    """Whether the run has left the queue but logged nothing. A working kernel logs within seconds."""
    assert entry.kernel and entry.version
    return (
        _seconds_since(entry.pushed) >= WAITS.stall
        and kernels.find_run_state(kaggle, entry.kernel, entry.version) == "running"
        and not kernels.list_output(kaggle, entry.kernel, entry.version)[1].strip()
    )


def _seconds_since(time: datetime | None) -> float:
    return (now() - time).total_seconds() if time else float("inf")
