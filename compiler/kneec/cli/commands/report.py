from pathlib import Path
from typing import Any

import click

from kneec.base.errors import printable
from kneec.base.files import DISK
from kneec.cli.bank_options import caps_option, catalog_option, reducer_option, reference_option
from kneec.cli.fast_sort import import_numpy_with_fast_sort
from kneec.cli.options import PATH, find_catalog, force_option, note


@click.command("report")
@click.argument("specs", metavar="[SPEC... | CATALOG]", nargs=-1, type=PATH)
@click.option(
    "-o", "--output", type=PATH, default="report.html", show_default=True, help="Write the page to this file."
)
@catalog_option
@caps_option("Find the best ensemble at each of these caps. The default is six caps, up to Kaggle's limit.")
@click.option(
    "--no-sweep",
    is_flag=True,
    help="Leave out the search for the best ensemble at each cap, which takes most of the time.",
)
@reducer_option
@click.option(
    "--baseline", metavar="SPEC", help="Show how much the best ensemble at each cap gains over this spec."
)
@reference_option
@force_option
def command(
    specs: tuple[Path, ...],
    output: Path,
    catalog: Path | None,
    caps: tuple[float, ...],
    no_sweep: bool,
    **options: Any,
) -> None:
    """Write one self-contained HTML page that compares your ensembles.

    The page shows each spec's weights, run time and OOF score, how alike the families are, the best score
    that each cap allows, and the leaderboard scores in the ledger. It covers the specs that you name, or
    else every spec beside the catalog. You can name the catalog by its folder.

    \b
    Example:
      kneec report -o report.html
    """
    import_numpy_with_fast_sort()
    from kneec.base.yaml_document import Document
    from kneec.cli.views.bank import search_progress
    from kneec.report.page import write_report
    from kneec.spec.spec import load_spec
    from kneec.spec.spec_files import is_catalog

    if len(specs) == 1 and not catalog and (specs[0].is_dir() or is_catalog(Document(specs[0], DISK))):
        catalog, specs = specs[0], ()
    catalog = load_spec(specs[0]).catalog.path if specs and not catalog else find_catalog(catalog)
    with search_progress() as progress:
        notes = write_report(
            catalog, output, specs=specs, caps=() if no_sweep else caps or None, progress=progress, **options
        )
    for text in notes:
        note(f"note: {text}")
    click.echo(printable(f"wrote {output}"))
