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
@click.option("--family", "families", metavar="FAMILY", multiple=True, help="Lock only this one. Repeatable.")
@click.option(
    "--accept-geometry",
    metavar="FAMILY",
    multiple=True,
    help="Accept a changed crop, slice count or resolution for FAMILY's existing weights. Repeatable.",
)
@click.option(
    "--accept-split",
    metavar="FAMILY",
    multiple=True,
    help="Accept a changed `trained_on` table for FAMILY's existing weights. Repeatable.",
)
@click.option(
    "--accept-oof",
    metavar="FAMILY",
    multiple=True,
    help="Accept FAMILY's existing OOF table for its present weights and settings. Repeatable.",
)
@click.option("--data", type=PATH, help="Measure pipelines of any arrays on real studies, not on a phantom.")
@click.option(
    "--studies",
    type=click.IntRange(1, 100),
    default=4,
    show_default=True,
    help="How many studies of --data to measure.",
)
def command(
    path: Path | None, families: tuple[str, ...], data: Path | None, studies: int, **accepted: tuple[str, ...]
) -> None:
    """Pin checkpoints, and prove that each loads into its declared model.

    Given a spec, it locks only that spec's families. Sources on Kaggle are downloaded. Commit the lock.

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
