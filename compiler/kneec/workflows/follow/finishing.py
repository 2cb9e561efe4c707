"""Fetches the files of a finished push, and reports a failure with what to do about it."""

from pathlib import Path

from kneec.base.errors import CheckError
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.locks import exclusive_lock
from kneec.ledger import Ledger, LedgerEntry
from kneec.spec.spec import Spec
from kneec.workflows.follow.following import follow
from kneec.workflows.push.pushing import push
from kneec.workflows.results import outputs
from kneec.workflows.results.advice import push_command
from kneec_runtime.plan import Plan


def rehearse(spec: Spec, plan: Plan, options: tuple[str, ...] = ()) -> Path:
    """Pushes a plan and waits for its run. Returns the folder with its `receipt.json` and `plan.json`.

    `options` are kept in the ledger, so that messages can give the command that repeats the run.
    """
    kaggle, ledger = Kaggle(), Ledger(spec.catalog.path)
    # Only a run that passed is worth reusing; one that failed or stalled is run again.
    earlier = [entry for entry in ledger.pushes() if entry.plan == plan.sha256]
    again = bool(earlier) and earlier[-1].outcome != "passed"
    entry = push(kaggle, spec, plan, again=again)
    entry = follow(kaggle, ledger, ledger.update(entry, options=options), wait=True)
    raise_if_failed(ledger, entry)
    return require_folder(entry, run_folder(kaggle, entry))


def run_folder(kaggle: Kaggle, entry: LedgerEntry) -> Path | None:
    """Downloads a run's files, and returns their folder.

    Returns None if the run has not ended, or if Kaggle hides its files.
    """
    with exclusive_lock(f"kernel {entry.kernel}"):
        return outputs.ensure_fetched(kaggle, entry)


def require_folder(entry: LedgerEntry, folder: Path | None) -> Path:
    """Returns the run's folder. Raises CheckError if it is None because Kaggle does not list the output."""
    if folder is None:
        help = "if another version of the kernel is running, repeat the command when it has ended"
        raise CheckError(f"Kaggle does not list the output of {entry.label}", help=help)
    return folder


def raise_if_failed(ledger: Ledger, entry: LedgerEntry) -> None:
    """Raises CheckError, with advice for the kind of failure, if the push or its submission failed."""
    if not entry.has_failed:
        return
    again = f"`{push_command(ledger, entry, '--again')}` runs the same build again"
    if entry.outcome == "unsent":
        help = f"run `{push_command(ledger, entry)}`"
    elif entry.outcome == "timeout":
        help = "remove a family or use fewer windows" if entry.task == "submit" else "run it on fewer studies"
    elif entry.submission:
        rehearsal = push_command(ledger, entry, "--rehearse", "200")
        help = f"Kaggle shows no log of a scoring run; `{rehearsal}` may show the cause, and {again}"
    else:
        log = outputs.output_folder(entry) / outputs.LOG
        help = f"read the run's log in {log}; {again}" if log.exists() else again
    raise CheckError(f"{entry.label}: {entry.error or entry.outcome}", help=help)
