"""Fetches the files of a finished push, and reports a failure with what to do about it."""

from pathlib import Path

from kneec.base.errors import CheckError
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.locks import exclusive_lock
from kneec.ledger import Entry, Ledger
from kneec.spec.spec import Spec
from kneec.workflows.follow.following import follow
from kneec.workflows.push.pushing import push
from kneec.workflows.results import outputs
from kneec.workflows.results.advice import push_command
from kneec_runtime.plan import Plan


def rehearse(spec: Spec, plan: Plan, options: tuple[str, ...] = ()) -> Path:
    """Push a task's plan and wait for it. Returns the folder with its `receipt.json` and `plan.json`.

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


def run_folder(kaggle: Kaggle, entry: Entry) -> Path | None:
    """The folder with the run's files, or None if the run has not ended or Kaggle does not offer them."""
    with exclusive_lock(f"kernel {entry.kernel}"):
        return outputs.ensure_fetched(kaggle, entry)


def require_folder(entry: Entry, folder: Path | None) -> Path:
    if folder is None:
        help = "if another version of the kernel is running, repeat the command when it has ended"
        raise CheckError(f"Kaggle does not list the output of {entry.label}", help=help)
    return folder


def raise_if_failed(ledger: Ledger, entry: Entry) -> None:
    if not entry.has_failed:
        return
    again = f"`{push_command(ledger, entry, '--again')}` runs an unchanged build once more"
    if entry.outcome == "unsent":
        help = f"run `{push_command(ledger, entry)}`"
    elif entry.outcome == "timeout":
        help = "drop a family or some windows" if entry.task == "submit" else "take fewer studies"
    elif entry.submission:
        rehearsal = push_command(ledger, entry, "--rehearse", "200")
        help = f"scoring shows no log; `{rehearsal}` may show the cause, and {again}"
    else:
        log = outputs.output_folder(entry) / outputs.LOG
        help = f"see {log}; {again}" if log.exists() else again
    raise CheckError(f"{entry.label}: {entry.error or entry.outcome}", help=help)
