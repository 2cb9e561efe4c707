from pathlib import Path

import click

from kneec.cli.options import PATH, devices_option, echo_json, format_option, note
from kneec.cli.views.progress import kernel_progress
from kneec.cli.views.verify import print_report, report_json
from kneec.oof.bank.store import Store
from kneec.spec.spec import load_spec
from kneec.workflows.verify.running import KaggleRunner, LocalRunner
from kneec.workflows.verify.targets import oof_targets, table_target
from kneec.workflows.verify.verifying import STUDIES, TOLERANCE, verify


@click.command("verify")
@click.argument("path", metavar="SPEC", type=PATH)
@click.option("--data", type=PATH, help="The competition's folder. It needs only some of the studies.")
@click.option("--kaggle", is_flag=True, help="Run on Kaggle. Spends GPU quota, but no submission.")
@click.option(
    "--studies",
    type=click.IntRange(1, 500),
    help=f"How many studies to compare for each table; default: {STUDIES}, and twice that for ranks.",
)
@click.option(
    "--family", "families", metavar="FAMILY", multiple=True, help="Verify only this one. Repeatable."
)
@click.option("--against", metavar="TABLE", type=PATH, help="Compare with your own script's predictions.")
@click.option(
    "--as",
    "subject",
    metavar="FAMILY|MEMBER",
    help="Whose predictions TABLE holds, such as coupled64/0; default: the submission's.",
)
@click.option(
    "--columns", metavar="PATTERN", help="Which columns of TABLE to read, such as 'pred_{finding}'."
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 0.1),
    default=TOLERANCE,
    show_default=True,
    help="The largest difference in a probability that passes.",
)
@click.option("--details", is_flag=True, help="Show every finding, also of the tables that pass.")
@devices_option
@format_option()
def command(
    path: Path,
    data: Path | None,
    kaggle: bool,
    studies: int | None,
    families: tuple[str, ...],
    against: Path | None,
    subject: str | None,
    columns: str | None,
    tolerance: float,
    details: bool,
    devices: str | None,
    output_format: str,
) -> None:
    """Check that the kernel reproduces the predictions that you scored.

    It runs a few studies, each with the member that held it out, and compares them with each family's OOF
    table. It exits 1 unless all match. Passes are recorded beside the catalog; commit that file.

    \b
    Examples:
      kneec verify specs/pair_prob.yaml --data ~/rsna-knee
      kneec verify specs/pair_prob.yaml --kaggle --against submission.csv
    """
    if kaggle == bool(data):
        raise click.UsageError("give either --data DIR or --kaggle")
    if (subject or columns) and not against:
        raise click.UsageError("--as and --columns go with --against")
    if families and against:
        raise click.UsageError("with --against, name the family with --as")
    if not tolerance >= 0:
        raise click.UsageError("--tolerance must be a number")
    spec = load_spec(path)
    store = Store(spec.catalog)
    if against:
        targets, skipped = [table_target(store, spec, against, subject, columns)], dict[str, str]()
    else:
        targets, skipped = oof_targets(store, spec, families)
    with kernel_progress() as listener:
        given = {"--studies": studies, "--against": against, "--as": subject, "--columns": columns}
        options = [word for name, value in given.items() if value for word in (name, str(value))]
        options += [word for name in families for word in ("--family", name)]
        runner = LocalRunner(spec, data, devices, listener) if data else KaggleRunner(spec, tuple(options))
        report = verify(spec, runner, targets, studies=studies, tolerance=tolerance)
    if output_format == "json":
        echo_json(report_json(spec, report, skipped))
    else:
        print_report(spec, report, skipped, details=details)
    for text in (*store.notes, *report.notes):
        note(f"note: {text}")
    if not report.passed:
        raise SystemExit(1)
