from pathlib import Path

import click

from kneec.cli.options import PATH, echo_json, format_option, note
from kneec.cli.views.plan import plan_json, print_plan
from kneec.cost.estimate import estimate
from kneec.render.buildable import check_build
from kneec.render.summary import unpinned_note
from kneec.spec.spec import load_spec
from kneec.spec.verified import verification_status


@click.command("plan")
@click.argument("path", metavar="SPEC", type=PATH)
@click.option("--studies", type=click.IntRange(min=1), help="Price this many studies, not the hidden set.")
@format_option()
def command(path: Path, studies: int | None, output_format: str) -> None:
    """Show who counts in which finding, and what it costs.

    Exits 1, after showing the plan, if `kneec build` would refuse it.

    \b
    Example:
      kneec plan specs/pair_prob.yaml
    """
    spec = load_spec(path)
    plan = spec.plan()
    on_kaggle = estimate(plan, spec.catalog.kaggle_profile, studies)
    profile = spec.catalog.profile
    cost = on_kaggle if profile.accelerator else estimate(plan, profile, studies)
    statuses = verification_status(spec.catalog, plan.families)
    if output_format == "json":
        echo_json(plan_json(plan, cost, on_kaggle, statuses))
    else:
        print_plan(plan, cost, on_kaggle, statuses)
    if unpinned := unpinned_note(plan):
        note(f"note: {unpinned}")
    check_build(spec, plan, on_kaggle).require()
