"""What `push`, `status` and `submit` share: finding the ledger, and showing the result."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kneec.base.errors import InputError
from kneec.base.portable import relative_path
from kneec.cli.options import PATH, find_catalog
from kneec.cli.views.status import PassedRun, echo_entry, print_entry
from kneec.ledger import Ledger, LedgerEntry
from kneec.render.builds import built_specs
from kneec.spec.spec import load_spec
from kneec.workflows.results.receipts import read_receipt

if TYPE_CHECKING:
    from kneec.kaggle.connection import Kaggle

target_argument = click.argument("target", metavar="[SPEC|NAME]", required=False)
version_option = click.option(
    "--version",
    type=click.IntRange(min=1),
    help="Use this version number of the kernel. The default is the last one that you pushed.",
)
catalog_option = click.option(
    "--catalog",
    type=PATH,
    help="Use the ledger beside this catalog. The default is the spec's catalog, or else catalog.yaml or "
    "specs/catalog.yaml.",
)


def find_ledger(target: str | None, catalog: Path | None) -> Ledger:
    """Returns the ledger for a spec or a kernel name, even if the spec no longer loads."""
    if catalog:
        if not catalog.exists():
            raise InputError(f"{catalog} does not exist", help="name the catalog, or its folder")
        return Ledger(find_catalog(catalog))
    specs = [Path(target)] if target and Path(target).is_file() else []
    specs = specs or [path for name, path in built_specs().items() if target in (None, name)]
    ledgers = {}
    for spec in specs:
        try:
            ledger = Ledger(relative_path(load_spec(spec).catalog.path))
        except InputError:
            ledger = Ledger(relative_path(spec))
        if ledger.path.exists():
            ledgers[ledger.path] = ledger
    if len(ledgers) > 1:
        raise InputError(
            f"there are several ledgers: {', '.join(map(str, ledgers))}", help="choose one with --catalog"
        )
    return next(iter(ledgers.values()), None) or Ledger(find_catalog(None))


def show_result(
    kaggle: "Kaggle",
    ledger: Ledger,
    entry: LedgerEntry,
    output_format: str,
    *,
    force: bool = False,
    save_oof_again: bool = False,
) -> None:
    """Prints a push's state and saves an OOF run's tables. Raises an error if the push has failed."""
    # These load Kaggle's client, which `--help`, `--dry-run` and `status --all` need not wait for.
    from kneec.workflows.follow import finishing, oof_tables
    from kneec.workflows.results.outputs import fetched_plan

    folder = finishing.run_folder(kaggle, entry)
    if entry.task == "oof" and entry.outcome == "passed" and (force or save_oof_again or not entry.oof_saved):
        folder = finishing.require_folder(entry, folder)
        entry = oof_tables.save_tables(ledger, entry, folder, fetched_plan(folder), force=force)
    run = PassedRun(fetched_plan(folder), read_receipt(folder)) if folder and entry.measured_studies else None
    if output_format == "json":
        echo_entry(entry, folder, run)
    else:
        print_entry(ledger, entry, folder, run)
    finishing.raise_if_failed(ledger, entry)
