from pathlib import Path

import click

from kneec.cli.following import catalog_option, find_ledger, show_result, target_argument, version_option
from kneec.cli.options import format_option, note
from kneec.cli.views.status import echo_ledger, print_ledger
from kneec.ledger import Ledger
from kneec.workflows.follow import targets


@click.command("status")
@target_argument
@click.option("--wait", is_flag=True, help="Wait until the run, or its scoring, has ended.")
@click.option("--all", "everything", is_flag=True, help="List the ledger. Needs no account.")
@version_option
@catalog_option
@click.option("--force", is_flag=True, help="Save an OOF run's tables, even over existing ones.")
@format_option()
def command(
    target: str | None,
    wait: bool,
    everything: bool,
    version: int | None,
    catalog: Path | None,
    force: bool,
    output_format: str,
) -> None:
    """Follow the last push: fetch its files, check its receipt, show its score.

    Exits 1 if the run, its receipt or its scoring failed.

    \b
    Example:
      kneec status --wait
    """
    if everything and (wait or version):
        raise click.UsageError("--all lists the ledger as it is; leave out --wait and --version")
    ledger = find_ledger(target, catalog)
    if everything:
        _list(ledger, target, output_format)
        return
    # Kaggle's client is slow to load, and listing the ledger does not need it.
    from kneec.kaggle.connection import Kaggle
    from kneec.workflows.follow import following

    entry, kaggle = targets.pushes(ledger, target, version)[-1], Kaggle()
    show_result(
        kaggle, ledger, following.follow(kaggle, ledger, entry, wait=wait), output_format, force=force
    )


def _list(ledger: Ledger, target: str | None, output_format: str) -> None:
    entries = targets.entries_of(ledger, ledger.entries(), target) if target else ledger.entries()
    if output_format == "json":
        echo_ledger(entries)
    elif entries:
        print_ledger(entries)
    else:
        note(f"{ledger.path} records nothing yet")
