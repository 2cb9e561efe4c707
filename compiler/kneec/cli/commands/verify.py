from pathlib import Path

import click

from kneec.cli.options import PATH, detail_option, devices_option, echo_json, format_option, note
from kneec.cli.views.progress import kernel_progress
from kneec.cli.views.verify import print_report, report_json
from kneec.oof.bank.store import TableStore
from kneec.spec.spec import load_spec
from kneec.workflows.verify.running import KaggleRunner, LocalRunner
from kneec.workflows.verify.targets import SUBMISSION, oof_targets, table_target
from kneec.workflows.verify.verifying import MAX_STUDIES, STUDIES, TOLERANCE, verify


@click.command("verify")
@click.argument("path", metavar="SPEC", type=PATH)
@click.option(
    "--data",
    type=PATH,
    help="Run on this machine, with the competition's data in this folder. It needs only some of the "
    "studies.",
)
@click.option("--kaggle", is_flag=True, help="Run on Kaggle. This spends GPU quota, but no submission.")
@click.option(
    "--studies",
    type=click.IntRange(1, MAX_STUDIES),
    help=f" Compare this many studies for each table. The default is {STUDIES}, and twice that for a "
    "table of ranks.",
)
@click.option(
    "--family",
    "families",
    metavar="FAMILY",
    multiple=True,
    help="Verify only this family. You can repeat this option.",
)
@click.option(
    "--against",
    "tables",
    metavar="TABLE",
    type=PATH,
    multiple=True,
    help="Compare with this table of your own script's predictions instead of the OOF tables. You can "
    "repeat this option, with one --as for each.",
)
@click.option(
    "--as",
    "subjects",
    metavar="NAME",
    multiple=True,
    help=" Say whose predictions the --against table holds: a family's, or a member's such as net/0. The "
    f"default is `{SUBMISSION}`, the whole ensemble.",
)
@click.option(
    "--columns",
    metavar="PATTERN",
    help="Read these columns of the --against table, such as 'pred_{finding}'.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 0.1),
    default=TOLERANCE,
    show_default=True,
    help="Accept a difference of up to this much in a probability.",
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

    Run it once you have brought a model, to catch any difference from your own inference code. It
    predicts a few studies, each with the member that held it out, and compares the results with each
    family's OOF table. The exit status is 1 unless all of them match. Passes are recorded in a file
    beside the catalog, which you should commit.

    \b
    Examples:
      kneec verify specs/pair_prob.yaml --data ~/rsna-knee
      kneec verify specs/pair_prob.yaml --kaggle --against submission.csv
    """
    if kaggle == bool(data):
        raise click.UsageError("give either --data DIR or --kaggle")
    if (subjects or columns) and not tables:
        raise click.UsageError("--as and --columns work only with --against")
    if families and tables:
        raise click.UsageError("with --against, name the family with --as")
    if len(tables) != len(subjects) and (subjects or len(tables) > 1):
        raise click.UsageError("give one --as for each --against, in the same order")
    if not tolerance >= 0:
        raise click.UsageError("--tolerance must be a number")
    spec = load_spec(path)
    store = TableStore(spec.catalog)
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
