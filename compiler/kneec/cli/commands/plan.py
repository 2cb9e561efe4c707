from pathlib import Path

import click

from kneec.base.errors import CheckError
from kneec.cli.options import PATH, echo_json, format_option, note
from kneec.cli.views.plan import plan_json, print_plan
from kneec.cost.estimate import estimate, fit_problems
from kneec.render.summary import unpinned_note
from kneec.spec.spec import load_spec


@click.command("plan")
@click.argument("path", metavar="SPEC", type=PATH)
@click.option("--studies", type=click.IntRange(min=1), help="Price this many studies, not the hidden set.")
@format_option()
def command(path: Path, studies: int | None, output_format: str) -> None:
    """Show who counts in which finding, and what it costs.

    Exits 1, after showing it, if the plan does not fit its cap, a slow day or memory.

    \b
    Example:
      kneec plan specs/pair_prob.yaml
    """
    spec = load_spec(path)
    plan = spec.plan()
    cost = estimate(plan, spec.catalog.profile, studies)
    if output_format == "json":
        echo_json(plan_json(plan, cost))
    else:
        print_plan(plan, cost)
    if unpinned := unpinned_note(plan):
        note(f"note: {unpinned}")
    if problems := fit_problems(plan, cost):
        raise CheckError(*problems)
