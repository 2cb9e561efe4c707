from pathlib import Path

import click

from kneec.cli.following import catalog_option, find_ledger, show_result, target_argument, version_option
from kneec.cli.options import format_option, note
from kneec.cli.views.status import echo_ledger, print_ledger
from kneec.ledger import Ledger
from kneec.workflows.follow import targets


@click.command("status")
@target_argument
@click.option(
    "--wait",
    is_flag=True,
    help="Wait until the run has finished or, if it was submitted, until it has a score.",
)
@click.option(
    "--all", "everything", is_flag=True, help="List every push in the ledger. This needs no Kaggle account."
)
@version_option
@catalog_option
@click.option(
    "--force", is_flag=True, help="Save the tables of an OOF run even if that overwrites existing ones."
)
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
    """Show how your last push went: download its files, check its receipt and show its score.

    Name a spec or a kernel to see its last push instead. The exit status is 1 if the run, the check of
    its receipt or its scoring failed.

    \b
    Example:
      kneec status --wait
    """
    if everything and (wait or version):
        raise click.UsageError("--all cannot be combined with --wait or --version")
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
