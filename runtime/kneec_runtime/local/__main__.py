"""`python -m kneec_runtime.local JOB RESULT` runs one job for the compiler. Both files are JSON.

Each job imports its libraries lazily, so that a preview, for example, does not wait for torch.
"""

import sys
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

from kneec_runtime.errors import PluginError, RunError
from kneec_runtime.plan import Group
from kneec_runtime.plan.jobs import Job, JobResult
from kneec_runtime.plugins import error_with_traceback
from kneec_runtime.plugins.setup import user_code_installed


def inspect(job: Job) -> JobResult:
    """Loads and measures every family, collecting an error for each one that fails."""
    from kneec_runtime.local.inspection import inspect_family
    from kneec_runtime.local.samples import SampleStudies
    from kneec_runtime.models.host_steps import step_loader

    plan, paths = job.plan, dict(job.paths)
    samples = SampleStudies(plan.competition, step_loader(plan, paths), job.data, job.count)
    inspections, errors, on_phantom = {}, {}, set()
    for family in plan.families:
        print(f"loading {family.name}", file=sys.stderr, flush=True)
        try:
            inspections[family.name] = inspect_family(plan, family, paths, samples)
        except RunError as error:
            errors[family.name] = error_with_traceback(error)
            if isinstance(error, PluginError) and family.takes_arrays and samples.is_phantom:
                on_phantom.add(family.name)
    return JobResult(inspections=inspections, errors=errors, failed_on_phantom=on_phantom)


def find_other_weights(job: Job) -> JobResult:
    from kneec_runtime.local.other_weights import other_weights

    paths = dict(job.paths)
    return JobResult(other_weights={f.name: other_weights(job.plan, f, paths) for f in job.plan.families})


def synthesize(job: Job) -> JobResult:
    """Writes the synthetic studies and the random weights that a synthetic run needs."""
    from kneec_runtime.local.phantom import write_phantoms

    if job.count:
        write_phantoms(job.data, job.plan.competition, job.count, seed=job.seed, split=job.plan.task.split)
    if job.paths:
        from kneec_runtime.local.stand_ins import write_stand_ins

        write_stand_ins(job.plan, dict(job.paths), dict(job.real), job.data if job.count else None)
    return JobResult()


def preview(job: Job) -> JobResult:
    """Draws the inputs of the requested study, or of the first one, into a PNG file."""
    from kneec_runtime.inputs.tables import list_studies
    from kneec_runtime.local.preview import write_preview

    competition = job.plan.competition
    tables = {"test": competition.test.series, "train": competition.train.series}
    for split in (job.plan.task.split, "train"):
        studies = list_studies(job.data, competition, split) if (job.data / tables[split]).is_file() else []
        for study in studies:
            if job.study in (None, study.uid):
                write_preview(study, job.plan.all_groups, job.picture, _step_runner(job))
                return JobResult()
    raise RunError(f"the competition's tables list no study {job.study or ''}".strip())


def _step_runner(job: Job) -> Callable[[Group, Any], Any] | None:
    if not job.plan.steps:
        return None
    from kneec_runtime.models.host_steps import apply_step, step_loader

    return partial(apply_step, load=step_loader(job.plan, dict(job.paths)))


_JOBS = {
    "inspect": inspect,
    "other_weights": find_other_weights,
    "synthesize": synthesize,
    "preview": preview,
}


def main(request: str, answer: str) -> None:
    job = Job.model_validate_json(Path(request).read_bytes())
    try:
        # A plug-in must not find files in the user's working folder that it would lack on Kaggle.
        with chdir(Path(request).parent), user_code_installed(job.plan, dict(job.wheels)):
            result = _JOBS[job.kind](job)
    except RunError as error:
        result = JobResult(errors={job.kind: error_with_traceback(error)})
    Path(answer).write_bytes(result.model_dump_json().encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
