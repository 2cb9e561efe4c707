from pathlib import Path

import click

from kneec.base.errors import CheckError, printable
from kneec.base.files import DISK
from kneec.base.yaml_document import Document
from kneec.cli.options import PATH, find_catalog, note
from kneec.spec.catalog import load_catalog
from kneec.spec.spec import load_spec
from kneec.spec.spec_files import is_catalog
from kneec.workflows.lock.measuring import RealStudies
from kneec.workflows.lock.update import lock
from kneec.workflows.run.workspace import find_data


@click.command("lock")
@click.argument("path", metavar="[CATALOG|SPEC]", type=PATH, required=False)
@click.option(
    "--family",
    "families",
    metavar="FAMILY",
    multiple=True,
    help="Lock only this family. You can repeat this option.",
)
@click.option(
    "--accept-geometry",
    metavar="FAMILY",
    multiple=True,
    help="Accept a changed crop, slice count or resolution for FAMILY's existing weights. You can repeat "
    "this option.",
)
@click.option(
    "--accept-split",
    metavar="FAMILY",
    multiple=True,
    help="Accept a changed `trained_on` table of folds for FAMILY's existing weights. You can repeat "
    "this option.",
)
@click.option(
    "--accept-oof",
    metavar="FAMILY",
    multiple=True,
    help="Accept FAMILY's existing OOF table although its weights or settings have changed. You can "
    "repeat this option.",
)
@click.option(
    "--data",
    type=PATH,
    help="Measure the size and cost of your own pipelines on the competition's data in this folder. The "
    "default is to measure them on a phantom.",
)
@click.option(
    "--studies",
    type=click.IntRange(1, 100),
    default=4,
    show_default=True,
    help="Measure this many studies from --data.",
)
def command(
    path: Path | None, families: tuple[str, ...], data: Path | None, studies: int, **accepted: tuple[str, ...]
) -> None:
    """Check that every checkpoint loads into its model, and record the files' hashes in catalog.lock.

    Run it after you add or change a model, and commit the lock. A kernel then refuses any other weights.
    Given a spec, it locks only that spec's families; by default it locks the whole catalog. It needs
    torch, and it downloads any weights that are only on Kaggle.

    \b
    Example:
      kneec lock specs/public_raptor.yaml
    """
    path = find_catalog(path)
    if is_catalog(Document(path, DISK)):
        catalog = load_catalog(path)
    else:
        spec = load_spec(path)
        catalog, families = spec.catalog, families or tuple(spec.family_names)
    tables = catalog.competition.train.series, catalog.competition.test.series
    real = RealStudies(find_data(data, catalog.competition, *tables), studies) if data else None
    report = lock(catalog, families, data=real, **accepted)
    for name, state in sorted(report.states.items()):
        click.echo("\n".join(map(printable, f"{name}: {state}".split("\n"))))
    if report.written:
        note(f"wrote {report.path}")
    if report.problems:
        raise CheckError(*report.problems)
