"""Pushes a build, at most once."""

import subprocess
from operator import attrgetter
from pathlib import Path

from kneec.base.errors import CheckError
from kneec.kaggle import kernels, sources
from kneec.kaggle.cache import exclusive
from kneec.kaggle.connection import Kaggle, Refused, Unanswered
from kneec.kaggle.progress import note
from kneec.kaggle.waiting import listing_delay_left, polls
from kneec.ledger import Entry, Ledger
from kneec.ledger.entry import now
from kneec.render.builds import DEFAULT_OUTPUT, Build, compile_spec, write_builds
from kneec.render.kernel import KERNEL, METADATA
from kneec.spec.lock_schema import lock_path
from kneec.spec.spec import Spec
from kneec.workflows.push import checks
from kneec.workflows.push.contents import metadata, pin_problems, with_image
from kneec.workflows.push.uploads import upload
from kneec.workflows.results import outputs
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
) -> Entry:
    """The entry of the new version or, for an unchanged build, of the version that Kaggle already has."""
    ledger = Ledger(spec.catalog.path)
    ledger.entries()  # A ledger that cannot be read must stop the push before the upload.
    problems = pin_problems(spec, plan)
    try:
        user = kaggle.user
    except CheckError as error:
        problems += error.problems
    if problems:
        raise CheckError(*problems)
    build = with_image(compile_spec(spec, plan, user), image)
    write_builds([build], output, force=force)
    if not force:
        checks.check_kernel_is_ours(kaggle, build)
    if uploads := checks.check_sources(kaggle, build):
        checks.check_quota(kaggle, build)
    for mount in uploads:
        upload(kaggle, build, mount)
    outputs.keep_plan(plan)
    with exclusive(f"kernel {user}/{plan.name}"):
        return _push_once(kaggle, ledger, build, again)


def _push_once(kaggle: Kaggle, ledger: Ledger, build: Build, again: bool) -> Entry:
    kernel = metadata(build)["id"]
    earlier = [
        find_lost_push(kaggle, ledger, entry) if entry.outcome == "pushing" else entry
        for entry in ledger.entries()
        if entry.kernel == kernel and entry.id
    ]
    newest = kernels.find_version(kaggle, kernel)
    found = {mount: sources.require_source(kaggle, mount) for mount in build.plan.mounts}
    stamps = {sources.describe(kaggle, mount): source.stamp for mount, source in found.items()}
    new = _new_entry(ledger, build, stamps, newest.number if newest else 0)
    same = next((entry for entry in reversed(earlier) if _is_same(entry, new)), None)
    # `again` does not apply while the last push is under way: it may be this command, interrupted.
    if same and (same.is_pending or not again) and outputs.pushed_script(kaggle, same):
        note(f"unchanged since {same.label}: nothing is sent")
        return ledger.update(same, repeated=now())
    is_recorded = any((entry.version, entry.script) == (new.after_version, new.script) for entry in earlier)
    if newest and not again and not is_recorded and _is_this_build(newest, build, found):
        note(f"Kaggle already has this build as version {newest.number}: nothing is sent")
        taken = {"outcome": "running", "version": newest.number, "repeated": new.pushed}
        return ledger.add(new.model_copy(update={**taken, "pushed": newest.started or new.pushed}))
    checks.check_quota(kaggle, build)
    return _send(kaggle, ledger, build, ledger.add(new.model_copy(update={"pushed": now()})))


def _send(kaggle: Kaggle, ledger: Ledger, build: Build, entry: Entry) -> Entry:
    """The ledger already has the intent, so whoever comes next looks before sending."""
    try:
        version, missing = kernels.save_version(kaggle, build.files[KERNEL], metadata(build))
    except Refused as refusal:
        ledger.update(entry, outcome="unsent", error=refusal.reason)
        raise refusal.advising(_advice(refusal, build)) from None
    except Unanswered as silence:
        note(silence.reason)
        if (entry := find_lost_push(kaggle, ledger, entry, silence.reason)).outcome == "unsent":
            raise
        return entry
    if missing:
        cause = f"Kaggle started version {version} without {', '.join(missing)}"
        ledger.update(entry, outcome="failed", version=version, error=cause)
        is_competition = build.plan.competition.slug in missing
        mend = "accept the competition's rules on its page" if is_competition else "get access to it"
        raise CheckError(cause, help=f"{mend}, then run `kneec push --again`")
    note(f"pushed {entry.kernel} as version {version}")
    return ledger.update(entry, outcome="running", version=version)


def _advice(refusal: Refused, build: Build) -> str:
    if refusal.status == 409:
        return f"the name is taken: set another `name` in {build.spec.path}"
    if "session" in refusal.reason.lower():
        return "Kaggle allows two GPU runs at once; run `kneec status --wait`, then push again"
    return "no run was started; fix that, and push again"


def find_lost_push(kaggle: Kaggle, ledger: Ledger, entry: Entry, cause: str = "it was interrupted") -> Entry:
    """Finds out what became of a push whose reply was never seen. The caller holds the kernel's lock."""
    assert entry.kernel
    note(f"looking whether the push of {entry.name} arrived")
    for _ in polls(listing_delay_left(entry.pushed)):
        newest = kernels.find_version(kaggle, entry.kernel)
        for number in range(newest.number, entry.after_version, -1) if newest else ():
            is_newest = newest and number == newest.number
            version = newest if is_newest else kernels.find_version(kaggle, entry.kernel, number)
            if version and kernels.script_digest(version.script) == entry.script:
                note(f"it arrived as version {number}")
                return ledger.update(entry, outcome="running", version=number)
    return ledger.update(entry, outcome="unsent", error=f"the push did not arrive: {cause}")


def _is_same(entry: Entry, new: Entry) -> bool:
    sent = attrgetter("script", "settings", "sources")
    return entry.version is not None and sent(entry) == sent(new)


def _is_this_build(version: kernels.Version, build: Build, found: dict[Mount, sources.Source]) -> bool:
    """For a version that this ledger does not know: one pushed from another branch or machine."""

    def is_older(source: sources.Source) -> bool:
        return bool(source.updated and version.started and source.updated <= version.started)

    return (
        kernels.script_digest(version.script) == kernels.script_digest(build.files[KERNEL])
        and version.is_as_pushed
        and metadata(build).get("docker_image") in (None, version.image)
        and version.sources >= kernels.declared_sources(metadata(build))
        and all(mount.upload or mount.kind == "model" or is_older(source) for mount, source in found.items())
    )


def _new_entry(ledger: Ledger, build: Build, stamps: dict[str, str], after_version: int) -> Entry:
    plan, cost = build.plan, build.cost
    return Entry(
        name=plan.name,
        outcome="pushing",
        spec=ledger.spec_key(build.spec.path),
        task=plan.task.kind,
        trial=plan.trial,
        plan=plan.sha256,
        commit=_commit(build.spec),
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


def _commit(spec: Spec) -> str | None:
    def git(*arguments: str | Path) -> str:
        folder = spec.path.resolve().parent
        return subprocess.check_output(["git", *arguments], cwd=folder, stderr=subprocess.DEVNULL, text=True)

    files = (path.resolve() for path in (spec.path, spec.catalog.path, lock_path(spec.catalog.path)))
    try:
        commit = git("rev-parse", "HEAD").strip()
        return f"{commit}-dirty" if git("status", "--porcelain", "--", *files) else commit
    except (OSError, subprocess.CalledProcessError):
        return None
