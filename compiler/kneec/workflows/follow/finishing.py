"""The end of a trip: what is done with a result, and a whole rehearsal in one call."""

from pathlib import Path

from kneec.base.errors import CheckError
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.progress import note
from kneec.ledger import Entry, Ledger
from kneec.spec.spec import Spec, load_spec
from kneec.workflows.follow.following import fetch_again, follow
from kneec.workflows.push.pushing import push
from kneec.workflows.results import outputs
from kneec.workflows.run.oof import save_oof
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.plan import Plan


def rehearse(spec: Spec, plan: Plan) -> Path:
    """Pushes a task's plan and waits. Returns the folder with its `receipt.json` and `plan.json`."""
    kaggle = Kaggle()
    entry = follow(kaggle, Ledger(spec.catalog.path), push(kaggle, spec, plan), wait=True)
    fetch_again(kaggle, entry)
    raise_if_failed(entry)
    return outputs.output_folder(entry)


def raise_if_failed(entry: Entry) -> None:
    if not entry.has_failed:
        return
    again = "`kneec push --again` runs an unchanged build once more"
    if entry.outcome == "unsent":
        help = "run `kneec push` again"
    elif entry.outcome == "timeout":
        help = "lower `cap`, or run `kneec calibrate --kaggle`" if entry.submission else "take fewer studies"
    elif entry.submission:
        help = f"scoring shows no log; `kneec push --rehearse 200` may show the cause, and {again}"
    else:
        log = outputs.output_folder(entry) / outputs.LOG
        help = f"see {log}; {again}" if log.exists() else again
    raise CheckError(f"{entry.label}: {entry.error or entry.outcome}", help=help)


def save_tables(kaggle: Kaggle, ledger: Ledger, entry: Entry, *, force: bool) -> Entry:
    """Copies a passed OOF run's tables to where the catalog looks for them."""
    path, folder = ledger.spec_of(entry), outputs.output_folder(entry)
    assert path
    spec = load_spec(path)
    if task_plan(spec, "oof", outputs.pushed_plan(kaggle, entry).task.limit).sha256 != entry.plan:
        raise CheckError(
            f"{path} has changed since {entry.label} was pushed, so its OOF tables stay in {folder}",
            help="undo the change and run `kneec status`, or push again",
        )
    for family, tables in save_oof(spec, folder, force=force).items():
        note(f"{family}: OOF in {', '.join(map(str, tables))}")
    return ledger.update(entry, oof_saved=True)
