from pathlib import Path

import click

from kneec.cli.build_options import build_folder_option
from kneec.cli.following import show_result
from kneec.cli.options import PATH, format_option, note, window_counts_option
from kneec.cli.views.push import echo_dry_run, print_dry_run
from kneec.ledger import Ledger
from kneec.render.builds import Build, compile_spec
from kneec.spec.spec import Spec, load_spec
from kneec.workflows.follow.oof_tables import tables_are_from_plan
from kneec.workflows.follow.targets import only_built_spec
from kneec.workflows.push.contents import pin_problems, with_image
from kneec.workflows.run.oof import check_oof_targets
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.plan import Plan


@click.command("push")
@click.argument("path", metavar="[SPEC]", type=PATH, required=False)
@click.option(
    "--dry-run", is_flag=True, help="Show what would be sent, and send nothing. This needs no Kaggle account."
)
@click.option("--wait", is_flag=True, help="Wait for the run to finish and, with --submit, for its score.")
@click.option(
    "--submit",
    is_flag=True,
    help="Wait for the run, and submit it to the competition if its receipt passes the checks.",
)
@click.option(
    "--rehearse",
    metavar="N",
    type=click.IntRange(1, 100_000),
    help="Run on N training studies instead of the test set, to try the kernel at a larger size.",
)
@click.option(
    "--oof",
    is_flag=True,
    help="Predict the training studies and save each family's OOF table. With --rehearse, predict only "
    "the first N.",
)
@window_counts_option
@click.option(
    "--again",
    is_flag=True,
    help="Run the kernel again although it is unchanged, or replace a run that has stalled.",
)
@click.option(
    "--image",
    help="Run on this Docker image, written as gcr.io/...@sha256:... By default Kaggle chooses the image.",
)
@build_folder_option
@click.option(
    "--force",
    is_flag=True,
    help="Overwrite files and kernels even if kneec did not write them. With --again, also replace an "
    "unfinished run. With --submit, also submit a run whose measured speed is too slow for the time "
    "limit.",
)
@format_option()
def command(
    path: Path | None,
    dry_run: bool,
    wait: bool,
    submit: bool,
    rehearse: int | None,
    oof: bool,
    window_counts: bool,
    again: bool,
    image: str | None,
    output: Path,
    force: bool,
    output_format: str,
) -> None:
    """Build a spec's kernel, upload its weights, and run it on Kaggle.

    You can leave out SPEC if the output folder holds only one built spec. An unchanged kernel is not sent
    again, so after an interruption just repeat the command. A run spends GPU quota, but only --submit
    spends one of the day's submissions.

    \b
    Example:
      kneec push specs/pair_prob.yaml --submit --wait
    """
    if submit and (rehearse or oof):
        raise click.UsageError("a run on training studies cannot be submitted; leave out --submit")
    spec = load_spec(path or only_built_spec(output))
    ledger = Ledger(spec.catalog.path)
    plan = _plan(spec, ledger, rehearse, oof, window_counts, force)
    if dry_run:
        _show(with_image(compile_spec(spec, plan), image), submit, output_format)
        return
    # Kaggle's client is slow to load, and a dry run does not need it.
    from kneec.kaggle.connection import Kaggle
    from kneec.workflows.follow import following
    from kneec.workflows.push import pushing
    from kneec.workflows.submit import submitting

    kaggle = Kaggle()
    entry = pushing.push(kaggle, spec, plan, output=output, force=force, again=again, image=image)
    entry = following.follow(kaggle, ledger, entry, wait=wait, await_run=submit)
    if submit and not entry.has_failed:
        entry = following.follow(
            kaggle, ledger, submitting.submit(kaggle, ledger, entry, force=force), wait=wait
        )
    show_result(kaggle, ledger, entry, output_format, force=force, save_oof_again=oof)


def _plan(
    spec: Spec, ledger: Ledger, rehearse: int | None, oof: bool, every_count: bool, force: bool
) -> Plan:
    if not oof:
        return task_plan(spec, "rehearse", rehearse) if rehearse else spec.plan()
    plan = task_plan(spec, "oof", rehearse, every_count=every_count)
    check_oof_targets(spec, force=force or tables_are_from_plan(spec, ledger, plan.sha256))
    return plan


def _show(build: Build, submit: bool, output_format: str) -> None:
    (echo_dry_run if output_format == "json" else print_dry_run)(build, submit=submit)
    for problem in pin_problems(build.spec, build.plan):
        note(f"note: a push would stop, because {problem.message}")
    note("Nothing was sent. A real push also checks your account, the sources and your GPU quota.")
