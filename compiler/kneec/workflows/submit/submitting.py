"""Submits a kernel version to the competition, taking care never to submit the same version twice."""

import math
from dataclasses import dataclass

from kagglesdk.competitions.types import competition_api_service as api

from kneec.base.errors import CheckError, InputError, Problem
from kneec.kaggle import kernels, sources
from kneec.kaggle.connection import Kaggle, in_utc, make_request
from kneec.kaggle.failures import RequestRefused, RequestUnanswered
from kneec.kaggle.locks import exclusive_lock
from kneec.kaggle.progress import note
from kneec.kaggle.waiting import arrival_polls, listing_delay_left
from kneec.ledger import Ledger, LedgerEntry
from kneec.ledger.entry import now
from kneec.workflows.results import outputs
from kneec.workflows.results.advice import entry_command, push_command
from kneec.workflows.results.projection import project_hidden_run
from kneec.workflows.results.receipts import read_receipt
from kneec_runtime.plan.layout import SUBMISSION

_SERVICE = "competitions.competition_api_client"


@dataclass(frozen=True)
class SubmissionResult:
    """The scores that Kaggle gave a submission, or its error."""

    public: float | None
    private: float | None
    error: str


def submit(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, *, force: bool = False) -> LedgerEntry:
    """Submits an entry whose state is up to date. `force` submits it even if it is projected to time out."""
    with exclusive_lock(f"kernel {entry.kernel}"):
        entry = ledger.latest(entry)
        if entry.outcome == "submitting":
            entry = find_lost_submission(kaggle, ledger, entry)
        if not entry.submission:
            _check_passed(ledger, entry)
            # It may have been submitted from another branch or machine, whose ledger this one has not seen.
            entry = _find_submission(kaggle, ledger, entry) or entry
        if entry.submission:
            note(f"{entry.label} is already submitted: nothing is sent")
            return entry
        _check_unchanged(kaggle, ledger, entry)
        if not (force or entry.trial):
            _check_finishes_in_time(kaggle, ledger, entry)
        return _send(kaggle, ledger, ledger.update(entry, outcome="submitting", submitted=now(), error=None))


def check_submittable(entry: LedgerEntry) -> None:
    """Raises InputError if the entry is a rehearsal or another run that cannot be submitted."""
    if entry.task != "submit":
        cause = f"{entry.label} ran on training studies, and cannot be submitted"
        raise InputError(cause, help="run `kneec push --submit SPEC`")


def _check_passed(ledger: Ledger, entry: LedgerEntry) -> None:
    check_submittable(entry)
    if entry.outcome == "running":
        command = entry_command("submit", ledger, entry, "--wait")
        raise CheckError(f"{entry.label} has not finished its run", help=f"run `{command}`")
    if entry.outcome != "passed":
        raise CheckError(
            f"{entry.label} did not pass the checks of its run: {entry.error}",
            help="correct the cause, and push again",
        )


def _check_unchanged(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry) -> None:
    """Refuses if a source has changed since the push.

    Scoring would use the new version and fail with no log.
    """
    assert entry.kernel and entry.version
    problems, push_again = [], f"run `{push_command(ledger, entry, '--submit')}`"
    for mount in outputs.pushed_plan(kaggle, entry).mounts:
        owned = mount.model_copy(update={"owner": mount.owner or entry.kernel.partition("/")[0]})
        name, source = sources.describe(kaggle, owned), sources.find_source(kaggle, owned)
        if source is None or source.stamp != entry.sources.get(name):
            cause = f"the {name} has {'changed' if source else 'gone'} since {entry.label} was pushed"
            problems.append(Problem(cause, help=f"{push_again}, which checks it again"))
    if problems:
        raise CheckError(*problems)
    if (
        not outputs.pushed_script(kaggle, entry)
        or kernels.run_state(kaggle, entry.kernel, entry.version)[0] != "complete"
    ):
        raise CheckError(
            f"Kaggle no longer has the version of {entry.label} that passed its checks", help=push_again
        )


def _check_finishes_in_time(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry) -> None:
    anyway = f"`{entry_command('submit', ledger, entry, '--force')}` submits it anyway"
    if (folder := outputs.ensure_fetched(kaggle, entry)) is None:
        cause = f"cannot check the speed of {entry.label}, because Kaggle does not list its output now"
        raise CheckError(cause, help=f"try again when no other version of the kernel is running; {anyway}")
    projection = project_hidden_run(outputs.fetched_plan(folder), read_receipt(folder))
    if projection and projection.is_clearly_over:
        raise CheckError(
            f"{entry.label} would run out of time: at the measured {projection.seconds_per_study:.1f} s "
            f"a study, {projection.studies:,} hidden studies take about {projection.minutes:.0f} minutes, "
            f"and the limit is {projection.limit_minutes:g}",
            help=f"nothing was submitted; remove a family or use fewer windows, and push again; {anyway}",
        )


def _description(entry: LedgerEntry) -> str:
    """Returns the submission's description, by which kneec recognises it later.

    Kaggle's list shows no version.
    """
    return f"{entry.kernel} v{entry.version}, kneec build {entry.script}" + (", TRIAL" if entry.trial else "")


def _send(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry) -> LedgerEntry:
    assert entry.kernel
    owner, slug = entry.kernel.split("/")
    request = make_request(
        api.ApiCreateCodeSubmissionRequest,
        competition_name=entry.competition,
        kernel_owner=owner,
        kernel_slug=slug,
        kernel_version=entry.version,
        file_name=SUBMISSION,
        submission_description=_description(entry),
    )
    what = f"submit {entry.label}"
    try:
        reply = kaggle.send(what, f"{_SERVICE}.create_code_submission", request)
        if not reply.ref:
            raise RequestUnanswered(
                f"could not {what}: {kaggle.redact(reply.message) or 'no submission in the reply'}"
            )
    except (RequestRefused, RequestUnanswered) as failure:
        note(failure.reason)
        entry = find_lost_submission(kaggle, ledger, entry, was_refused=isinstance(failure, RequestRefused))
        if entry.submission:
            return entry
        if isinstance(failure, RequestRefused):
            retry = entry_command("submit", ledger, entry)
            raise failure.with_help(f"Kaggle lists no such submission; `{retry}` tries again") from None
        raise
    note(f"submitted {entry.label}")
    return ledger.update(entry, outcome="scoring", submission=reply.ref)


def find_lost_submission(
    kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, *, was_refused: bool = False
) -> LedgerEntry:
    """Records whether a failed or interrupted submission exists. The caller must hold the kernel's lock."""
    note(f"checking whether the submission of {entry.label} arrived")
    for _ in arrival_polls(entry.submitted, was_refused=was_refused):
        if found := _find_submission(kaggle, ledger, entry):
            return found
    return ledger.update(entry, outcome="passed", submitted=None)


def _find_submission(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry) -> LedgerEntry | None:
    request = make_request(api.ApiListSubmissionsRequest, competition_name=entry.competition)
    # Two entries share a description only if the kernel was deleted between them.
    taken = {other.submission for other in ledger.entries()}
    for page in kaggle.pages("list your submissions", f"{_SERVICE}.list_submissions", request):
        for listed in page.submissions:
            if _description(entry) in listed.description and listed.ref not in taken:
                sent = entry.submitted or in_utc(listed.date)
                return ledger.update(entry, outcome="scoring", submission=listed.ref, submitted=sent)
    return None


def find_result(kaggle: Kaggle, entry: LedgerEntry) -> SubmissionResult | None:
    """Returns the result of the entry's submission, or None while Kaggle is still scoring it."""
    request = make_request(api.ApiGetSubmissionRequest, ref=entry.submission)
    # A new submission may be "not found" for a moment.
    ask = kaggle.find if listing_delay_left(entry.submitted) else kaggle.read
    reply = ask(f"get the score of {entry.label}", f"{_SERVICE}.get_submission", request)
    if reply is None or reply.status.name == "PENDING":
        return None
    # A timeout is COMPLETE, with a reason and no score.
    error = kaggle.redact(reply.error_description.strip())
    public, private = _score(reply.public_score), _score(reply.private_score)
    if reply.status.name == "ERROR" or (public is None and private is None):
        error = error or "Kaggle gave neither a score nor a reason"
    return SubmissionResult(public, private, error)


def _score(text: str) -> float | None:
    try:
        return score if math.isfinite(score := float(text)) else None
    except ValueError:
        return None
