from pathlib import Path

import click

from kneec.cli.following import catalog_option, find_ledger, show_result, target_argument, version_option
from kneec.cli.options import format_option


@click.command("submit")
@target_argument
@click.option("--wait", is_flag=True, help="Wait for the run if need be, and for the score.")
@version_option
@catalog_option
@format_option()
def command(
    target: str | None, wait: bool, version: int | None, catalog: Path | None, output_format: str
) -> None:
    """Submit the last push, if its receipt passed and its sources are unchanged.

    This spends one of the day's five submissions. A version is never submitted twice.

    \b
    Example:
      kneec submit --wait
    """
    from kneec.kaggle.connection import Kaggle
    from kneec.workflows.follow import following, targets
    from kneec.workflows.submit import submitting

    ledger = find_ledger(target, catalog)
    entry = targets.entry_to_submit(ledger, target, version)
    submitting.check_submittable(entry)
    kaggle = Kaggle()
    entry = submitting.submit(kaggle, ledger, following.follow(kaggle, ledger, entry, wait=wait))
    show_result(kaggle, ledger, following.follow(kaggle, ledger, entry, wait=wait), output_format)
