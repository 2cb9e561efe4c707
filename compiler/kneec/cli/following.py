"""What `push`, `status` and `submit` share: finding the ledger, and ending on a result."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kneec.base.errors import InputError
from kneec.cli.options import PATH, find_catalog
from kneec.ledger import Entry, Ledger

if TYPE_CHECKING:
    from kneec.kaggle.connection import Kaggle

target_argument = click.argument("target", metavar="[SPEC|NAME]", required=False)
version_option = click.option(
    "--version", type=click.IntRange(min=1), help="This version, not the last push."
)
catalog_option = click.option("--catalog", type=PATH, help="Whose ledger to use; default: the spec's.")


def find_ledger(target: str | None, catalog: Path | None) -> Ledger:
    """A spec that no longer loads does not hide its pushes."""
    from kneec.render.builds import built_specs
    from kneec.spec.spec import load_spec

    if catalog:
        if not catalog.exists():
            raise InputError(f"{catalog} does not exist", help="name the catalog, or its folder")
        return Ledger(find_catalog(catalog))
    specs = [Path(target)] if target and Path(target).is_file() else []
    specs = specs or [path for name, path in built_specs().items() if target in (None, name)]
    ledgers = {}
    for spec in specs:
        try:
            ledger = Ledger(os.path.relpath(load_spec(spec).catalog.path))
        except InputError:
            ledger = Ledger(os.path.relpath(spec))
        if ledger.path.exists():
            ledgers[ledger.path] = ledger
    if len(ledgers) > 1:
        raise InputError(f"there are several ledgers: {', '.join(map(str, ledgers))}", help="pass --catalog")
    return next(iter(ledgers.values()), None) or Ledger(find_catalog(None))


def show_result(
    kaggle: "Kaggle", ledger: Ledger, entry: Entry, output_format: str, *, force: bool = False
) -> None:
    """Shows where the entry stands, and exits 1 if that is a failure."""
    from kneec.cli.views.status import echo_entry, print_entry
    from kneec.workflows.follow import finishing
    from kneec.workflows.follow.following import fetch_again
    from kneec.workflows.results import outputs
    from kneec.workflows.results.receipts import find_receipt

    fetch_again(kaggle, entry)
    is_here = entry.version and entry.outcome != "running" and outputs.is_fetched(entry)
    folder = outputs.output_folder(entry) if is_here else None
    receipt = find_receipt(folder) if folder and entry.measured_studies else None
    if entry.task == "oof" and entry.outcome == "passed" and (force or not entry.oof_saved):
        entry = finishing.save_tables(kaggle, ledger, entry, force=force)
    if output_format == "json":
        echo_entry(entry, folder, receipt)
    else:
        print_entry(entry, ledger.spec_of(entry), folder, receipt)
    finishing.raise_if_failed(entry)
