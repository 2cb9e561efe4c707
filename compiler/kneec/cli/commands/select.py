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
from kneec.cli.options import PATH, echo_json, find_catalog, force_option, format_option, note
from kneec.oof.selection.rules import MAX_TOP, TRIED

_COUNT = click.IntRange(min=1)


@click.command("select")
@click.argument("catalog", metavar="[CATALOG]", type=PATH, required=False)
@click.option("--cap", type=float, metavar="MIN", help="Planned minutes allowed; default: Kaggle's limit.")
@click.option("-o", "--output", type=PATH, metavar="SPEC", help="Write the choice as this spec.")
@click.option(
    "--auc-per-hour", type=float, metavar="X", help="Maximise the score less X for each planned hour."
)
@click.option(
    "--efficiency", is_flag=True, help="Take --auc-per-hour from the competition's efficiency prize."
)
@click.option("--tune-windows", is_flag=True, help="Choose each family's window count too.")
@click.option("--per-finding", is_flag=True, help="Give each finding its own roster.")
@reducer_option
@click.option("--weighted", is_flag=True, help="Fit weights too; by default they are equal.")
@names_option("--require", metavar="FAMILY", help="Keep these families in all their findings.")
@names_option("--exclude", metavar="FAMILY", help="Never choose these families.")
@click.option(
    "--max-families", type=_COUNT, metavar="N", help="Choose at most N families, over all findings."
)
@click.option("--max-groups", type=_COUNT, metavar="N", help="Use at most N decode groups.")
@names_option(
    "--inputs",
    metavar="INPUT",
    help=f"Use only these inputs; `{TRIED}` means those of the ledger's scored runs.",
)
@click.option(
    "--reserve", type=float, default=0, metavar="MIN", help="Keep minutes free for a part with no OOF."
)
@click.option(
    "--trial", is_flag=True, help="Allow a plan that could exceed nine hours when Kaggle runs slowly."
)
@click.option(
    "--top", type=click.IntRange(1, MAX_TOP), default=1, metavar="K", help="List the K best ensembles."
)
@click.option(
    "--baseline", metavar="SPEC", help="Report the cross-fitted gain over this spec, with its interval."
)
@caps_option("Select at each of these caps, with one roster and with one for each finding.")
@reference_option
@resamples_option
@seed_option
@force_option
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
    output_format: str,
    **options: Any,
) -> None:
    """Choose the ensemble that scores best on the OOF bank and fits the cap.

    Reports the cross-fitted estimate of the procedure apart from the fitted score of its choice.
    Exits 1 if nothing fits.

    \b
    Example:
      kneec select --cap 300 --baseline specs/pair_prob.yaml -o specs/chosen.yaml
      kneec select --caps 240,300,360,420,480,540
    """
    import_numpy_with_fast_sort()
    from kneec.cli.views.bank import search_progress
    from kneec.cli.views.select import print_selection, selection_json
    from kneec.oof.selection.selector import Selector
    from kneec.oof.selection.spec_text import spec_paths

    catalog = find_catalog(catalog)
    if caps and cap is None and (output or per_finding or top > 1):
        raise click.UsageError("a sweep tries both modes and writes nothing; add --cap to choose one point")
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
        print_selection(selector, outcome, sweep)
    for path in written:
        note(f"wrote {path}")
