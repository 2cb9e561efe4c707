import tempfile
from pathlib import Path

import click

from kneec.base.portable import relative_path
from kneec.cli.options import PATH, devices_option, force_option, note
from kneec.cli.views.progress import kernel_progress
from kneec.cost.estimate import estimate
from kneec.spec.spec import Spec, load_spec
from kneec.workflows.calibrate.calibration import calibrated
from kneec.workflows.calibrate.profile_file import (
    base_profile,
    check_keeps_kaggle_timings,
    read_run,
    write_profile,
)
from kneec.workflows.calibrate.runs import FinishedRun, calibration_plan
from kneec.workflows.run.local import Phantoms, run
from kneec.workflows.run.tasks import with_first_members
from kneec.workflows.run.workspace import default_devices

LOCAL_STUDIES, KAGGLE_STUDIES = 8, 24


@click.command("calibrate")
@click.argument("path", metavar="SPEC", type=PATH)
@click.argument("receipts", metavar="[--from RECEIPT...]", nargs=-1, type=PATH)
@click.option(
    "--from",
    "from_receipts",
    is_flag=True,
    help="Take the timings from the receipts of finished runs, named after this option, and run nothing.",
)
@click.option(
    "--data",
    type=PATH,
    help="Time training studies from the competition's data in this folder. The default is to time phantoms.",
)
@click.option(
    "--kaggle", is_flag=True, help="Time the models on Kaggle. This spends GPU quota, but no submission."
)
@click.option(
    "--studies",
    type=click.IntRange(1, 10_000),
    help=f" Time this many studies. The default is {LOCAL_STUDIES} on this machine and {KAGGLE_STUDIES} "
    "on Kaggle.",
)
@click.option(
    "--compile/--no-compile",
    "try_compile",
    default=None,
    help="With --compile, try torch.compile on every model and keep it where it is faster. With "
    "--no-compile, use it only where the catalog asks for it. The default is --compile on GPUs.",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="Write the profile to this file. The default is profile.yaml beside the catalog.",
)
@devices_option
@force_option
def command(
    path: Path,
    receipts: tuple[Path, ...],
    from_receipts: bool,
    data: Path | None,
    kaggle: bool,
    studies: int | None,
    try_compile: bool | None,
    output: Path | None,
    devices: str | None,
    force: bool,
) -> None:
    """Measure how long a spec's models take, and save the timings as a profile.

    Until you calibrate, run times are estimated from published timings and model sizes. Use --kaggle or
    --from before you submit an ensemble that is close to the time limit, because only Kaggle's own
    machine counts for a submission. With neither option, it times this machine. Calibrating again on
    the same machine adds to the profile.

    \b
    Examples:
      kneec calibrate specs/pair_prob.yaml --kaggle
      kneec calibrate specs/pair_prob.yaml --from runs/pair-prob/receipt.json
    """
    if from_receipts != bool(receipts):
        raise click.UsageError("name the receipts after --from, as in --from runs/NAME/receipt.json")
    if from_receipts + kaggle + bool(data) > 1:
        raise click.UsageError("give only one of --from, --data and --kaggle")
    spec = load_spec(path)
    output = output or spec.catalog.path.with_name("profile.yaml")
    base = base_profile(spec, output, force=force)
    if receipts:
        runs = [read_run(receipt, spec) for receipt in receipts]
    elif kaggle:
        runs = [_on_kaggle(spec, studies or KAGGLE_STUDIES, try_compile is not False)]
    else:
        devices = devices or default_devices()
        if "cuda" not in devices:  # No need to wait for the run to know that it is not on Kaggle's machine.
            check_keeps_kaggle_timings(base, output, is_kaggle=False, force=force)
        try_compile = "cuda" in devices if try_compile is None else try_compile
        runs = [_here(spec, data, studies or LOCAL_STUDIES, devices, try_compile)]
    profile = calibrated(base, runs)
    check_keeps_kaggle_timings(base, output, is_kaggle=profile.accelerator is not None, force=force)
    write_profile(profile, output)
    cost = estimate(spec.plan(), profile)
    minutes = f"{cost.total:.1f} minutes for {cost.studies:,} studies"
    click.echo(f"{output}: on {profile.name}, {spec.name} takes {minutes}")
    if not profile.accelerator:
        note("note: `kneec plan` can show these timings, but a submission is priced for Kaggle's machine")
    named = spec.catalog.file.profile
    if not (named and spec.catalog.locate(named).resolve() == output.resolve()):
        relative = relative_path(output, spec.catalog.path.parent)
        note(f"To use these timings, add this line to {spec.catalog.path}: profile: {relative}")


def _on_kaggle(spec: Spec, studies: int, try_compile: bool) -> FinishedRun:
    # Imported late, so that a local run need not wait for Kaggle's client.
    from kneec.workflows.follow.finishing import rehearse

    return read_run(rehearse(spec, calibration_plan(spec, studies, try_compile=try_compile)), spec)


def _here(spec: Spec, data: Path | None, studies: int, devices: str, try_compile: bool) -> FinishedRun:
    plan = with_first_members(calibration_plan(spec, studies, try_compile=try_compile), 2)
    with tempfile.TemporaryDirectory(prefix="kneec-") as folder, kernel_progress() as listener:
        run(spec, data or Phantoms(studies), Path(folder), plan=plan, devices=devices, listener=listener)
        return read_run(Path(folder), spec)
