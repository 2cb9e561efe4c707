"""Reads receipts for calibration, and writes the profile."""

from pathlib import Path

import yaml
from pydantic import ValidationError

from kneec.base.errors import InputError
from kneec.base.files import DISK, read_limited
from kneec.base.writing import refuse_overwrite, write_file
from kneec.base.yaml_document import Document
from kneec.render.kernel import PLAN
from kneec.spec.profile_schema import Profile
from kneec.spec.spec import Spec
from kneec.workflows.calibrate.runs import FinishedRun
from kneec.workflows.results.receipts import read_receipt
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import RECEIPT

_HEADING = "# Written by `kneec calibrate`. A catalog uses it through its `profile` key.\n"


def read_run(path: Path, spec: Spec) -> FinishedRun:
    """Reads a finished run from its receipt or its folder.

    Its plan is the `plan.json` there, or the spec's.
    """
    path = path / RECEIPT if path.is_dir() else path
    beside = path.with_name(PLAN)
    receipt = read_receipt(path)
    try:
        plan = Plan.model_validate_json(read_limited(DISK, beside)) if beside.exists() else spec.plan()
    except ValidationError as failure:
        raise InputError(f"{beside} is not a plan: {failure.errors()[0]['msg']}") from None
    if receipt.plan != plan.sha256:
        raise InputError(
            f"{path} is from another plan", help=f"put that run's {PLAN} in the same folder as the receipt"
        )
    if plan.task.kind == "verify":
        message = f"{path} is from a run of `kneec verify`, which cannot be priced"
        raise InputError(message, help="use the receipt of a submission's run or of a rehearsal")
    run = FinishedRun(plan, receipt)
    if receipt.status != "ok" or not run.predicted:
        raise InputError(
            f"{path} is from a run that did not finish, or that only resumed earlier predictions"
        )
    return run


def base_profile(spec: Spec, output: Path, *, force: bool) -> Profile:
    """Returns the profile that calibration will update. Raises InputError if `output` is not kneec's file."""
    if not output.exists() or force:
        return spec.catalog.profile
    if not read_limited(DISK, output).decode("utf-8-sig", "replace").startswith(_HEADING.strip()):
        raise refuse_overwrite(output, "`kneec calibrate` did not write it")
    return Document(output, DISK).load(Profile)


def check_keeps_kaggle_timings(base: Profile, output: Path, *, is_kaggle: bool, force: bool) -> None:
    """Refuses to overwrite timings from Kaggle, which cost GPU quota, with those of another computer."""
    if output.exists() and base.accelerator and not (is_kaggle or force):
        raise InputError(
            f"{output} holds timings of Kaggle's machine, which those of another machine would replace",
            help="write the new timings to another file with `-o`, or add --force to replace them",
        )


def write_profile(profile: Profile, output: Path) -> None:
    """Writes a profile as YAML, under the heading by which `kneec calibrate` recognises its own files."""
    written = profile.model_dump(exclude_none=True) | ({} if profile.accelerator else {"accelerator": None})
    write_file(output, _HEADING + yaml.safe_dump(written, sort_keys=False, width=110))
