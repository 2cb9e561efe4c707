from pathlib import Path

import click

from kneec.cli.options import PATH, force_option, note
from kneec.render.builds import DEFAULT_OUTPUT, build
from kneec.render.summary import headline, unpinned_note


@click.command("build")
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True, type=PATH)
@click.option(
    "-o", "--output", type=PATH, default=DEFAULT_OUTPUT, show_default=True, help="Where NAME/ goes."
)
@force_option
def command(specs: tuple[Path, ...], output: Path, force: bool) -> None:
    """Write each spec's kernel, metadata and plan.

    Needs no weights, account or torch. If any spec is wrong or does not fit, nothing is written.

    \b
    Example:
      kneec build specs/pair_prob.yaml
    """
    for built in build(*specs, output=output, force=force):
        plan, cost = built.plan, built.cost
        minutes = f"{cost.total:.1f} planned minutes of {plan.cap:g} ({cost.slow:.1f} on a slow day)"
        click.echo("; ".join([f"{output / plan.name}: {headline(plan)}", minutes, *plan.warnings]))
        if unpinned := unpinned_note(plan):
            note(f"note: {unpinned}")
        if unlisted := [f.name for f in plan.families if built.spec.catalog.awaits_manifest(f.name)]:
            note(f"note: the kernel cannot find {', '.join(unlisted)} until `kneec lock` reads the manifest")
