import math
from contextlib import ExitStack
from pathlib import Path

import click

from kneec.base.errors import CheckError, InputError
from kneec.cli.options import echo_json, format_option
from kneec.diff.branch import read_branch
from kneec.diff.compare import Diff, compare, diff_specs
from kneec.diff.gates import failed_gates
from kneec.diff.views.data import branch_json, diff_json
from kneec.diff.views.markdown import render_markdown
from kneec.diff.views.text import render_text


@click.command("diff")
@click.argument("specs", metavar="OLD NEW | --base REV [SPEC...]", nargs=-1)
@click.option(
    "--base", metavar="REV", help="Compare the working tree with the commit at which it branched from REV."
)
@format_option("markdown")
@click.option(
    "--fail-on",
    type=click.Choice(["change", "over-cap", "unbuildable"]),
    multiple=True,
    help="Exit with status 1 if anything changed, if a spec is over its time limit, or if a spec cannot "
    "be built. You can repeat this option.",
)
@click.option(
    "--max-added-minutes",
    type=float,
    metavar="N",
    help="Exit with status 1 if a spec's run time grows by more than N minutes.",
)
@click.option("--no-oof", is_flag=True, help="Skip scoring the change on the OOF predictions.")
def command(
    specs: tuple[str, ...],
    base: str | None,
    output_format: str,
    fail_on: tuple[str, ...],
    max_added_minutes: float | None,
    no_oof: bool,
) -> None:
    """Show what changes between two specs: the models, their weights, the run time and the OOF score.

    Use it to review an edit or a pull request. It compares what the two kernels would do, not the text of
    the files. OLD and NEW are paths; write REV:path for a spec and its catalog as they are in a git
    revision. With --base, it compares every spec that your branch affects.

    \b
    Examples:
      kneec diff specs/pair_rank.yaml specs/pair_prob.yaml
      kneec diff HEAD:specs/pair_prob.yaml specs/pair_prob.yaml
      kneec diff --base main --format markdown --fail-on over-cap
    """
    if max_added_minutes is not None and math.isnan(max_added_minutes):
        raise click.UsageError("--max-added-minutes needs a number")
    if base is not None:
        with ExitStack() as closing:
            pairs = read_branch(base, [Path(spec) for spec in specs], closing)
            every = [compare(old, new, oof=not no_oof) for old, new in pairs]
        diffs = [one for one in every if one.changed]
        _show(diffs, [one.new.label for one in every if not one.changed], output_format)
    elif len(specs) == 2:
        diffs = [diff_specs(*specs, oof=not no_oof)]
        _show(diffs, None, output_format)
    else:
        raise click.UsageError("give two specs, OLD and NEW, or --base REV")
    if errors := [problem for one in diffs for problem in one.new.errors]:
        raise InputError(*errors)
    if failed := [problem for one in diffs for problem in failed_gates(one, fail_on, max_added_minutes)]:
        raise CheckError(*failed)


def _show(diffs: list[Diff], unchanged: list[str] | None, output_format: str) -> None:
    if output_format == "json":
        echo_json(diff_json(diffs[0]) if unchanged is None else branch_json(diffs, unchanged))
    else:
        click.echo((render_markdown if output_format == "markdown" else render_text)(diffs, unchanged))
