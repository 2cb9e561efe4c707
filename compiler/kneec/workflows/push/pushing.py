"""Pushes a build to Kaggle, unless Kaggle already has the same build."""

from operator import attrgetter
from pathlib import Path

from kneec.base.errors import CheckError
from kneec.base.git import current_commit
from kneec.kaggle import kernels, sources
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.locks import exclusive_lock
from kneec.kaggle.progress import note
from kneec.ledger import Ledger, LedgerEntry
from kneec.ledger.entry import now
from kneec.render.builds import DEFAULT_OUTPUT, Build, compile_spec, write_builds
from kneec.render.kernel import KERNEL, METADATA
from kneec.spec.lock_schema import lock_path
from kneec.spec.spec import Spec
from kneec.spec.verified import describe_status, verification_status
from kneec.workflows.push import checks
from kneec.workflows.push.contents import metadata, pin_problems, with_image
from kneec.workflows.push.sending import find_lost_push, send_push
from kneec.workflows.push.uploads import upload
from kneec.workflows.results import outputs
from kneec.workflows.results.advice import push_command
from kneec.workflows.results.run_state import looks_stalled
from kneec_runtime.plan import Mount, Plan, digest


def push(
    kaggle: Kaggle,
    spec: Spec,
    plan: Plan,
    *,
    output: Path = DEFAULT_OUTPUT,
    force: bool = False,
    again: bool = False,
    image: str | None = None,
) -> LedgerEntry:
    """Checks, uploads and pushes a plan.

    Returns the ledger entry of the new version, or of an identical one.
    """
    ledger = Ledger(spec.catalog.path)
    ledger.entries()  # A ledger that cannot be read must stop the push before the upload.
    problems = pin_problems(spec, plan)
    try:
        user = kaggle.user
    except CheckError as error:
        problems += error.problems
    if problems:
        raise CheckError(*problems)
    if plan.task.kind == "submit":
        note(f"verified: {describe_status(verification_status(spec.catalog, plan.families))}")
    build = with_image(compile_spec(spec, plan, user), image)
    write_builds([build], output, force=force)
    checks.version_to_replace(kaggle, build, force=force)
    if uploads := checks.check_sources(kaggle, build):
        checks.check_quota(kaggle, build)
    for mount in uploads:
        upload(kaggle, build, mount)
    outputs.cache_plan(plan)
    with exclusive_lock(f"kernel {user}/{plan.name}"):
        return _push_once(kaggle, ledger, build, again=again, force=force)


def _push_once(kaggle: Kaggle, ledger: Ledger, build: Build, *, again: bool, force: bool) -> LedgerEntry:
    kernel = metadata(build)["id"]
    earlier = [
        find_lost_push(kaggle, ledger, entry) if entry.outcome == "pushing" else entry
        for entry in ledger.entries()
        if entry.kernel == kernel and entry.id
    ]
    # Checked again, because the uploads may have taken hours.
    newest = checks.version_to_replace(kaggle, build, force=force)
    found = {mount: sources.require_source(kaggle, mount) for mount in build.plan.mounts}
    stamps = {sources.describe(kaggle, mount): source.stamp for mount, source in found.items()}
    new = _new_entry(ledger, build, stamps, newest.number if newest else 0)
    same = next((entry for entry in reversed(earlier) if _is_same(entry, new)), None)
    if same and not outputs.pushed_script(kaggle, same):
        same = None
    if same and not (again and _may_run_again(kaggle, ledger, same, force=force)):
        note(f"the build is unchanged since {same.label}: nothing is sent")
        return ledger.update(same, repeated=now())
    is_recorded = any((entry.version, entry.script) == (new.after_version, new.script) for entry in earlier)
    if newest and not again and not is_recorded and _is_this_build(newest, build, found):
        note(f"Kaggle already has this build as version {newest.number}: nothing is sent")
        taken = {"outcome": "running", "version": newest.number, "repeated": new.pushed}
        return ledger.add(new.model_copy(update={**taken, "pushed": newest.started or new.pushed}))
    checks.check_quota(kaggle, build)
    return send_push(kaggle, ledger, build, ledger.add(new.model_copy(update={"pushed": now()})))


def _may_run_again(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, *, force: bool) -> bool:
    """Whether `--again` applies. A push that is still under way may be this same command, interrupted."""
    if force or not entry.is_pending or (entry.outcome == "running" and looks_stalled(kaggle, entry)):
        return True
    if entry.task not in ("calibrate", "verify"):
        command = push_command(ledger, entry, "--again", "--force")
        note(f"{entry.label} is not finished and does not look stalled; `{command}` runs it again anyway")
    return False


def _is_same(entry: LedgerEntry, new: LedgerEntry) -> bool:
    sent = attrgetter("script", "settings", "sources")
    return entry.version is not None and sent(entry) == sent(new)


def _is_this_build(
    version: kernels.KernelVersion, build: Build, found: dict[Mount, sources.SourceVersion]
) -> bool:
    """Whether a kernel version that is not in the ledger equals this build.

    Such a version may have been pushed from another machine.
    """

    def is_older(source: sources.SourceVersion) -> bool:
        return bool(source.updated and version.started and source.updated <= version.started)

    return (
        kernels.script_digest(version.script) == kernels.script_digest(build.files[KERNEL])
        and version.is_as_pushed
        and metadata(build).get("docker_image") in (None, version.image)
        and version.sources >= kernels.declared_sources(metadata(build))
        and all(mount.upload or mount.kind == "model" or is_older(source) for mount, source in found.items())
    )


def _new_entry(ledger: Ledger, build: Build, stamps: dict[str, str], after_version: int) -> LedgerEntry:
    spec, plan, cost = build.spec, build.plan, build.cost
    files = [path.resolve() for path in (spec.path, spec.catalog.path, lock_path(spec.catalog.path))]
    return LedgerEntry(
        name=plan.name,
        outcome="pushing",
        spec=ledger.spec_key(build.spec.path),
        task=plan.task.kind,
        limit=plan.task.limit,
        image=metadata(build).get("docker_image"),
        trial=plan.trial,
        plan=plan.sha256,
        commit=current_commit(spec.path.resolve().parent, [*files, *spec.catalog.user_code.code_files(plan)]),
        planned_minutes=round(cost.total, 2),
        planned_studies=cost.studies,
        planned_terms={
            term: round(cost.minutes[term], 3) for term in ("setup", "decode", "gpu", "aggregation")
        },
        competition=plan.competition.slug,
        kernel=metadata(build)["id"],
        after_version=after_version,
        script=kernels.script_digest(build.files[KERNEL]),
        settings=digest(build.files[METADATA])[:20],
        sources=stamps,
        pushed=now(),
    )
