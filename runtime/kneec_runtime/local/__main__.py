"""`python -m kneec_runtime.local JOB RESULT` does one job of the compiler's. Both files are JSON.

Each job imports only its own libraries: drawing a preview need not wait for torch.
"""

import sys
from pathlib import Path

from kneec_runtime.errors import RunError
from kneec_runtime.plan.jobs import Job, JobResult
from kneec_runtime.plugins.setup import user_code_installed


def inspect(job: Job) -> JobResult:
    from kneec_runtime.local.inspection import inspect_family

    inspections, errors = {}, {}
    for family in job.plan.families:
        print(f"loading {family.name}", file=sys.stderr, flush=True)
        try:
            inspections[family.name] = inspect_family(job.plan, family, dict(job.paths))
        except RunError as error:
            errors[family.name] = str(error)
    return JobResult(inspections=inspections, errors=errors)


def synthesize(job: Job) -> JobResult:
    from kneec_runtime.local.phantom import write_phantoms

    if job.paths:
        from kneec_runtime.local.stand_ins import write_stand_ins

        write_stand_ins(job.plan, dict(job.paths), dict(job.real))
    if job.count:
        write_phantoms(job.data, job.plan.competition, job.count, seed=job.seed, split=job.plan.task.split)
    return JobResult()


def preview(job: Job) -> JobResult:
    from kneec_runtime.inputs.tables import list_studies
    from kneec_runtime.local.preview import write_preview

    competition = job.plan.competition
    tables = {"test": competition.test.series, "train": competition.train.series}
    for split in (job.plan.task.split, "train"):
        studies = list_studies(job.data, competition, split) if (job.data / tables[split]).is_file() else []
        for study in studies:
            if job.study in (None, study.uid):
                write_preview(study, job.plan.groups, job.picture)
                return JobResult()
    raise RunError(f"the competition's tables list no study {job.study or ''}".strip())


def main(request: str, answer: str) -> None:
    job = Job.model_validate_json(Path(request).read_bytes())
    try:
        with user_code_installed(job.plan, dict(job.wheels)):
            result = {"inspect": inspect, "synthesize": synthesize, "preview": preview}[job.kind](job)
    except RunError as error:
        result = JobResult(errors={job.kind: str(error)})
    Path(answer).write_bytes(result.model_dump_json().encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
