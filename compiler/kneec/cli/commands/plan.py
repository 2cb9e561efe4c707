from pathlib import Path

import click

from kneec.cli.options import PATH, detail_option, echo_json, format_option, note
from kneec.cli.views.plan import plan_json, print_plan
from kneec.cost.estimate import estimate
from kneec.render.buildable import check_build, estimate_on_kaggle
from kneec.render.summary import unpinned_note
from kneec.spec.spec import load_spec
from kneec.spec.verified import verification_status


@click.command("plan")
@click.argument("path", metavar="SPEC", type=PATH)
@click.option(
    "--studies",
    type=click.IntRange(min=1),
    help="Estimate the time for this many studies. The default is the size of the hidden test set.",
)
@detail_option
@format_option()
def command(path: Path, studies: int | None, detail: bool, output_format: str) -> None:
    """Show how long a spec will take on Kaggle, and how much weight each family has.

    Use it while you edit a spec, to see whether the ensemble stays within its cap, finishes in time on a
    slow day, and fits in Kaggle's memory. It needs no weights and runs no model. If `kneec build` would
    refuse the spec, it shows the plan and then exits with status 1.

    \b
    Example:
      kneec plan specs/pair_prob.yaml
    """
    spec = load_spec(path)
    plan = spec.plan()
    on_kaggle = estimate_on_kaggle(spec, plan, studies)
    profile = spec.catalog.profile
    cost = on_kaggle if profile.accelerator else estimate(plan, profile, studies)
    statuses = verification_status(spec.catalog, plan.families)
    if output_format == "json":
        echo_json(plan_json(plan, cost, on_kaggle, statuses))
    else:
        print_plan(plan, cost, on_kaggle, statuses, detail=detail)
    if unpinned := unpinned_note(plan):
        note(f"note: {unpinned}")
    check_build(spec, plan, on_kaggle).require()
