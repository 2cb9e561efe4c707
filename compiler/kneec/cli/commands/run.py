from pathlib import Path

import click

from kneec.base.text import counted
from kneec.cli.options import PATH, devices_option, force_option, note, window_counts_option
from kneec.cli.views.progress import kernel_progress
from kneec.spec.spec import Spec, load_spec
from kneec.workflows.run.local import Phantoms, preview, run
from kneec.workflows.run.oof import check_oof_targets, save_oof
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.plan.layout import RECEIPT, SUBMISSION
from kneec_runtime.plan.receipt import Receipt

RUNS = Path("runs")
COUNT = click.IntRange(1, 10_000)


@click.command("run")
@click.argument("path", metavar="SPEC", type=PATH)
@click.option("--data", type=PATH, help="Read the studies from the competition's data in this folder.")
@click.option(
    "--synthetic",
    type=COUNT,
    metavar="N",
    help="Run on N phantoms, with random weights in place of any checkpoints that are missing.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Use this random seed for the phantoms.")
@click.option(
    "--rehearse", type=COUNT, metavar="N", help="Predict N training studies instead of the test set."
)
@click.option(
    "--oof",
    is_flag=True,
    help="Predict the training studies and save each family's OOF table. If the run is interrupted, "
    "repeat the command to resume it.",
)
@window_counts_option
@click.option(
    "--preview",
    "draw",
    is_flag=True,
    help="Save a picture of the slices that the models are given for one study, and predict nothing.",
)
@click.option(
    "--study", metavar="UID", help="Draw this study with --preview. The default is the first study."
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    envvar="KNEEC_OUTPUT",
    help="Write the results to this folder. The default is runs/NAME, where NAME is the spec's name.",
)
@devices_option
@force_option
def command(
    path: Path,
    data: Path | None,
    synthetic: int | None,
    seed: int,
    rehearse: int | None,
    oof: bool,
    window_counts: bool,
    draw: bool,
    study: str | None,
    output: Path | None,
    devices: str | None,
    force: bool,
) -> None:
    """Run a spec's kernel on this machine. It needs torch.

    Use --synthetic to try a spec without any data, --data to predict real studies, and --oof to make the
    tables that `kneec score` and `kneec select` read.

    \b
    Examples:
      kneec run specs/small_demo.yaml --synthetic 4
      kneec run specs/pair_prob.yaml --data ~/rsna-knee --oof
    """
    source = Phantoms(synthetic, seed) if synthetic else data
    if source is None or (data and synthetic):
        raise click.UsageError("give either --data DIR or --synthetic N")
    if oof and (synthetic or draw):
        raise click.UsageError("--oof cannot be combined with --synthetic or --preview")
    if study and not draw:
        raise click.UsageError("--study works only with --preview")
    spec = load_spec(path)
    if oof or rehearse:
        plan = task_plan(spec, "oof" if oof else "rehearse", rehearse, every_count=window_counts)
    else:
        plan = spec.plan()
    output = output or RUNS / (plan.name + "-synthetic" * bool(synthetic))
    if draw:
        picture = output / f"{plan.name}-preview.png"
        preview(spec, plan, source, picture, study)
        click.echo(picture)
        return
    if oof:
        check_oof_targets(spec, force=force)
    if synthetic:
        note(f"making {counted(synthetic, 'phantom study', 'phantom studies')} and any absent weights")
    with kernel_progress() as listener:
        receipt = run(spec, source, output, plan=plan, devices=devices, force=force, listener=listener)
    click.echo(f"{output / (SUBMISSION if receipt.task == 'submit' else RECEIPT)}: {_outcome(receipt)}")
    if oof:
        _save_tables(spec, output, force)


def _outcome(receipt: Receipt) -> str:
    damage = receipt.damage
    said = [
        f"{counted(receipt.rows, 'row')} from {counted(len(receipt.members), 'member')} "
        f"in {receipt.seconds.total:.0f} s",
        receipt.resumed and f"{receipt.resumed} kept from an earlier run",
        damage.slices and counted(damage.slices, "damaged file"),
        damage.degraded and f"{len(damage.degraded)} predicted from damaged input",
        damage.failed and f"{len(damage.failed)} failed",
        receipt.trial and "TRIAL",
        receipt.synthetic and f"SYNTHETIC studies, {counted(len(receipt.stand_ins), 'stand-in member')}",
    ]
    return "; ".join(str(part) for part in said if part)


def _save_tables(spec: Spec, output: Path, force: bool) -> None:
    for family, paths in save_oof(spec, output, force=force).items():
        click.echo(f"{family}: {', '.join(map(str, paths))}")
        if not spec.catalog.entry(family).oof:
            note(f"note: {family} has no `oof` in the catalog; name this table there to score it")
