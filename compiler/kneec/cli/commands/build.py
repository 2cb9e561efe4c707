from pathlib import Path

import click

from kneec.cli.build_options import build_folder_option
from kneec.cli.options import PATH, force_option, note
from kneec.render.builds import build
from kneec.render.summary import headline, unpinned_note


@click.command("build")
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True, type=PATH)
@build_folder_option
@force_option
def command(specs: tuple[Path, ...], output: Path, force: bool) -> None:
    """Write a Kaggle kernel for each spec, with its metadata and its plan.

    Use it to read the kernel or to upload it by hand; `kneec push` builds for itself. It needs no
    weights, Kaggle account or torch. If any spec has a mistake, or would exceed its cap or Kaggle's
    limits, nothing is written.

    \b
    Example:
      kneec build specs/pair_prob.yaml
    """
    for built in build(*specs, output=output, force=force):
        plan, cost = built.plan, built.cost
        click.echo(f"Wrote {output / plan.name}, with {headline(plan)}.")
        minutes = f"{cost.total:.1f} of the {plan.cap:g} minutes allowed, or {cost.slow:.1f} on a slow day"
        click.echo("\n".join([f"It should take {minutes}.", *plan.warnings]))
        if unpinned := unpinned_note(plan):
            note(f"note: {unpinned}")
        if unlisted := [f.name for f in plan.families if built.spec.catalog.awaits_manifest(f.name)]:
            note(f"note: the kernel cannot find {', '.join(unlisted)} until `kneec lock` reads the manifest")
