"""Copies the OOF tables of a run on Kaggle to where the catalog looks for them."""

from pathlib import Path

from kneec.base.errors import CheckError
from kneec.base.files import file_sha256
from kneec.kaggle.progress import note
from kneec.ledger import Ledger, LedgerEntry
from kneec.spec.spec import Spec, load_spec
from kneec.workflows.results.advice import entry_command
from kneec.workflows.run.oof import save_oof
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.plan import Plan


def save_tables(ledger: Ledger, entry: LedgerEntry, folder: Path, plan: Plan, *, force: bool) -> LedgerEntry:
    """Copies a run's OOF tables to the catalog's paths.

    Raises CheckError if the spec changed since the push.
    """
    path = ledger.spec_of(entry)
    assert path and entry.plan
    spec = load_spec(path)
    if task_plan(spec, "oof", plan.task.limit).sha256 != entry.plan:
        raise CheckError(
            f"{path} has changed since {entry.label} was pushed, so its OOF tables stay in {folder}",
            help=f"undo the change and run `{entry_command('status', ledger, entry)}`, or push again",
        )
    force = force or tables_are_from_plan(spec, ledger, entry.plan)
    for family, tables in save_oof(spec, folder, force=force).items():
        note(f"saved the OOF table of {family} in {', '.join(map(str, tables))}")
    return ledger.update(entry, oof_saved=True, oof_hashes=_table_hashes(spec))


def tables_are_from_plan(spec: Spec, ledger: Ledger, plan_hash: str) -> bool:
    """Whether the spec's OOF tables can be overwritten safely.

    They can if each is absent, or has not been edited since this plan saved it.
    """
    saved = {sha256 for entry in ledger.entries() if entry.plan == plan_hash for sha256 in entry.oof_hashes}
    return saved.issuperset(_table_hashes(spec))


def _table_hashes(spec: Spec) -> tuple[str, ...]:
    catalog = spec.catalog
    paths = (catalog.locate(file) for family in spec.family_names for file in catalog.oof_files(family))
    return tuple(file_sha256(path) for path in paths if path.is_file())
