from pathlib import Path
from typing import Any

import click

from kneec.cli.bank_options import (
    caps_option,
    names_option,
    reducer_option,
    reference_option,
    resamples_option,
    seed_option,
)
from kneec.cli.fast_sort import import_numpy_with_fast_sort
from kneec.cli.options import PATH, detail_option, echo_json, find_catalog, force_option, format_option, note
from kneec.oof.selection.rules import MAX_TOP, TRIED

_COUNT = click.IntRange(min=1)


@click.command("select")
@click.argument("catalog", metavar="[CATALOG]", type=PATH, required=False)
@click.option(
    "--cap",
    type=float,
    metavar="MIN",
    help="Allow a run time of at most this many minutes. The default is Kaggle's limit.",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="SPEC",
    help="Save the chosen ensemble as this spec. By default nothing is written.",
)
@click.option(
    "--auc-per-hour",
    type=float,
    metavar="X",
    help="Trade score against run time, by subtracting X from the score for each hour. By default time "
    "is free up to the cap.",
)
@click.option(
    "--efficiency", is_flag=True, help="Set --auc-per-hour to the rate of the competition's efficiency prize."
)
@click.option(
    "--tune-windows",
    is_flag=True,
    help="Also choose how many windows each family uses, since fewer windows run faster.",
)
@click.option("--per-finding", is_flag=True, help="Choose the families separately for each finding.")
@reducer_option
@click.option(
    "--weighted", is_flag=True, help="Fit a weight for each family. By default the weights are equal."
)
@names_option(
    "--require", metavar="FAMILY", help="Always include these families, in every finding that they predict."
)
@names_option("--exclude", metavar="FAMILY", help="Never choose these families.")
@click.option("--max-families", type=_COUNT, metavar="N", help="Choose at most N families in total.")
@click.option("--max-groups", type=_COUNT, metavar="N", help="Use at most N decode groups.")
@names_option(
    "--inputs",
    metavar="INPUT",
    help=f" Choose only families that use these inputs. The word `{TRIED}` stands for every input that "
    "already has a score in the ledger.",
)
@click.option(
    "--reserve",
    type=float,
    default=0,
    metavar="MIN",
    help="Keep this many minutes of the cap free, for a model that has no OOF table.",
)
@click.option(
    "--trial", is_flag=True, help="Allow a plan that could exceed nine hours when Kaggle runs slowly."
)
@click.option(
    "--top",
    type=click.IntRange(1, MAX_TOP),
    default=1,
    metavar="K",
    help="List the K best ensembles. With --output, save each of them.",
)
@click.option(
    "--baseline",
    metavar="SPEC",
    help="Report the cross-fitted gain over this spec, with its confidence interval.",
)
@caps_option(
    "Compare the best ensembles at each of these caps. Each cap gets two: one with the same families for "
    "all findings, and one with families chosen separately for each finding."
)
@reference_option
@resamples_option
@seed_option
@force_option
@detail_option
@format_option()
def command(
    catalog: Path | None,
    cap: float | None,
    caps: tuple[float, ...],
    output: Path | None,
    per_finding: bool,
    trial: bool,
    top: int,
    force: bool,
    detail: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Find the ensemble that scores best on the OOF predictions and stays within a cap.

    Use it once your families have OOF tables. It reports two scores: the cross-fitted one is what to
    expect, and the fitted one is optimistic, because it comes from the studies that made the choice.
    CATALOG is catalog.yaml or specs/catalog.yaml by default. The exit status is 1 if no ensemble fits.

    \b
    Examples:
      kneec select --cap 300 --baseline specs/pair_prob.yaml -o specs/chosen.yaml
      kneec select --caps 240,300,360,420,480,540
    """
    import_numpy_with_fast_sort()
    from kneec.cli.views.bank import search_progress
    from kneec.cli.views.select import print_selection
    from kneec.cli.views.select_json import selection_json
    from kneec.oof.selection.selector import Selector
    from kneec.oof.selection.spec_text import spec_paths

    catalog = find_catalog(catalog)
    if caps and cap is None and (output or per_finding or top > 1):
        raise click.UsageError("--output, --per-finding and --top apply to one cap, so add --cap")
    if output:
        spec_paths(output, top, catalog, force=force)
    with search_progress() as progress:
        selector = Selector(catalog, progress=progress, **options)
        is_wanted = cap is not None or not caps
        outcome = selector.select(cap, per_finding=per_finding, trial=trial, top=top) if is_wanted else None
        sweep = selector.sweep(caps) if caps else None
    written = selector.write(outcome, output, force=force) if outcome and output else []
    for text in selector.targets.notes:
        note(f"note: {text}")
    if output_format == "json":
        echo_json(selection_json(selector, outcome, sweep))
    else:
        print_selection(selector, outcome, sweep, detail=detail)
    for path in written:
        note(f"wrote {path}")
