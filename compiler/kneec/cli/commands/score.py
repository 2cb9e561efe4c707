from pathlib import Path
from typing import Any

import click

from kneec.cli.bank_options import catalog_option, reference_option, resamples_option, seed_option
from kneec.cli.fast_sort import import_numpy_with_fast_sort
from kneec.cli.options import detail_option, echo_json, find_catalog, format_option, note


@click.command("score")
@click.argument("targets", metavar="SPEC...", nargs=-1)
@catalog_option
@reference_option
@click.option(
    "--fold",
    type=click.IntRange(min=0),
    metavar="K",
    help="Score only the studies of fold K. The default is all folds.",
)
@click.option(
    "--against",
    metavar="SPEC",
    help="Show how each scored family correlates with this spec. If you score a single family, also show "
    "what it would add to the spec.",
)
@click.option(
    "--contrast",
    "contrasts",
    metavar="SUM",
    multiple=True,
    help="Report a difference of scores, such as 'a - b' or 'a - b - c + d', with its confidence "
    "interval. You can repeat this option.",
)
@resamples_option
@seed_option
@detail_option
@format_option()
def command(
    targets: tuple[str, ...], catalog: Path | None, detail: bool, output_format: str, **options: Any
) -> None:
    """Score ensembles on their OOF predictions, without running any model.

    Use it to compare specs, or to judge a new model. Each SPEC can also be a family's name or a file of
    predictions. All are scored on the studies that they share, and are averaged exactly as the kernel
    would. Run time is ignored.

    \b
    Examples:
      kneec score specs/pair_prob.yaml specs/pair_rank.yaml
      kneec score window_bag --against specs/pair_prob.yaml
      kneec score --fold 0 --contrast "dino_deep - dino_base"
    """
    import_numpy_with_fast_sort()
    from kneec.cli.views.score import print_scorecard, scorecard_json
    from kneec.oof.scoring.scorecard import score
    from kneec.oof.scoring.targets import first_spec

    if not (targets or options["contrasts"]):
        raise click.UsageError("name a spec, a family or a file of predictions, or give --contrast")
    if catalog or not first_spec(targets, options["against"], options["contrasts"]):
        catalog = find_catalog(catalog)
    card = score(*targets, catalog=catalog, **options)
    for text in card.notes:
        note(f"note: {text}")
    if output_format == "json":
        echo_json(scorecard_json(card))
    else:
        print_scorecard(card, detail=detail)
