from pathlib import Path

import click

from kneec.cli.following import catalog_option, find_ledger, show_result, target_argument, version_option
from kneec.cli.options import format_option
from kneec.workflows.follow import targets


@click.command("submit")
@target_argument
@click.option(
    "--wait", is_flag=True, help="Wait for the run to finish if it has not, and then for its score."
)
@click.option(
    "--force", is_flag=True, help="Submit even if the measured speed is too slow for the time limit."
)
@version_option
@catalog_option
@format_option()
def command(
    target: str | None, wait: bool, force: bool, version: int | None, catalog: Path | None, output_format: str
) -> None:
    """Submit your last push to the competition, if it passed its checks.

    Its receipt must have passed, its datasets on Kaggle must be unchanged, and its measured speed must
    not put the hidden test set more than 10% over the time limit. Name a spec or a kernel to submit its
    last push instead.

    This spends one of the day's five submissions. The same version is never submitted twice.

    \b
    Example:
      kneec submit --wait
    """
    # Kaggle's client is slow to load, and `--help` does not need it.
    from kneec.kaggle.connection import Kaggle
    from kneec.workflows.follow import following
    from kneec.workflows.submit import submitting

    ledger = find_ledger(target, catalog)
    entry = targets.entry_to_submit(ledger, target, version)
    submitting.check_submittable(entry)
    kaggle = Kaggle()
    entry = submitting.submit(kaggle, ledger, following.follow(kaggle, ledger, entry, wait=wait), force=force)
    show_result(kaggle, ledger, following.follow(kaggle, ledger, entry, wait=wait), output_format)
