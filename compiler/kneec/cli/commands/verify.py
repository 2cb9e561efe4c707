from pathlib import Path

import click

from kneec.cli.options import PATH, detail_option, devices_option, echo_json, format_option, note
from kneec.cli.views.progress import kernel_progress
from kneec.cli.views.verify import print_report, report_json
from kneec.oof.bank.store import Store
from kneec.spec.spec import load_spec
from kneec.workflows.verify.running import KaggleRunner, LocalRunner
from kneec.workflows.verify.targets import SUBMISSION, oof_targets, table_target
from kneec.workflows.verify.verifying import MAX_STUDIES, STUDIES, TOLERANCE, verify


@click.command("verify")
@click.argument("path", metavar="SPEC", type=PATH)
@click.option("--data", type=PATH, help="The competition's folder. It needs only some of the studies.")
@click.option("--kaggle", is_flag=True, help="Run on Kaggle. Spends GPU quota, but no submission.")
@click.option(
    "--studies",
    type=click.IntRange(1, MAX_STUDIES),
    help=f"How many studies to compare for each table; default: {STUDIES}, and twice that for ranks.",
)
@click.option(
    "--family", "families", metavar="FAMILY", multiple=True, help="Verify only this one. Repeatable."
)
@click.option(
    "--against",
    "tables",
    metavar="TABLE",
    type=PATH,
    multiple=True,
    help="Compare with your own script's predictions. Repeatable, with --as for each.",
)
@click.option(
    "--as",
    "subjects",
    metavar="NAME",
    multiple=True,
    help=f"Whose predictions TABLE holds: a family, a member such as net/0, or by default `{SUBMISSION}`.",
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
@detail_option
@devices_option
@format_option()
def command(
    path: Path,
    data: Path | None,
    kaggle: bool,
    studies: int | None,
    families: tuple[str, ...],
    tables: tuple[Path, ...],
    subjects: tuple[str, ...],
    columns: str | None,
    tolerance: float,
    detail: bool,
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
    if (subjects or columns) and not tables:
        raise click.UsageError("--as and --columns go with --against")
    if families and tables:
        raise click.UsageError("with --against, name the family with --as")
    if len(tables) != len(subjects) and (subjects or len(tables) > 1):
        raise click.UsageError("give one --as for each --against, in the same order")
    if not tolerance >= 0:
        raise click.UsageError("--tolerance must be a number")
    spec = load_spec(path)
    store = Store(spec.catalog)
    targets, skipped = ([], {}) if tables else oof_targets(store, spec, families)
    for table, subject in zip(tables, subjects or [SUBMISSION], strict=False):
        targets.append(table_target(store, spec, table, subject, columns))
    given = {"--family": families, "--against": tables, "--as": subjects, "--columns": [columns]}
    options = tuple(
        word
        for name, values in {**given, "--studies": [studies]}.items()
        for value in filter(None, values)
        for word in (name, str(value))
    )
    with kernel_progress() as listener:
        runner = LocalRunner(spec, data, devices, listener) if data else KaggleRunner(spec, options)
        report = verify(spec, runner, targets, studies=studies, tolerance=tolerance)
    if output_format == "json":
        echo_json(report_json(spec, report, skipped))
    else:
        print_report(spec, report, skipped, detail=detail)
    for text in (*store.notes, *report.notes):
        note(f"note: {text}")
    if not report.passed:
        raise SystemExit(1)
