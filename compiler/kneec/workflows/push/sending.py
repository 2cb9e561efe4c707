"""Sends a kernel to Kaggle, and finds out whether a version was made despite an error or a lost reply."""

from kneec.base.errors import CheckError
from kneec.kaggle import kernels
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.failures import RequestRefused, RequestUnanswered
from kneec.kaggle.progress import note
from kneec.kaggle.waiting import arrival_polls
from kneec.ledger import Ledger, LedgerEntry
from kneec.render.builds import Build
from kneec.render.kernel import KERNEL
from kneec.workflows.push.contents import metadata
from kneec.workflows.results.advice import entry_command, push_command


def send_push(kaggle: Kaggle, ledger: Ledger, build: Build, entry: LedgerEntry) -> LedgerEntry:
    """Sends the build to Kaggle.

    The entry is already in the ledger, so a later command can recover from a crash.
    """
    try:
        version, missing = kernels.save_version(kaggle, build.files[KERNEL], metadata(build))
    except (RequestRefused, RequestUnanswered) as failure:
        note(failure.reason)
        if (entry := find_lost_push(kaggle, ledger, entry, failure)).outcome != "unsent":
            return entry
        if isinstance(failure, RequestRefused):
            raise failure.with_help(_advice(kaggle, ledger, entry, failure)) from None
        raise
    if missing:
        cause = f"Kaggle started version {version} without {', '.join(missing)}"
        ledger.update(entry, outcome="failed", version=version, error=cause)
        is_competition = build.plan.competition.slug in missing
        fix = "accept the competition's rules on its page" if is_competition else "get access to it"
        raise CheckError(cause, help=f"{fix}, then run `{push_command(ledger, entry, '--again')}`")
    note(f"pushed {entry.kernel} as version {version}")
    return ledger.update(entry, outcome="running", version=version)


def find_lost_push(
    kaggle: Kaggle,
    ledger: Ledger,
    entry: LedgerEntry,
    failure: RequestRefused | RequestUnanswered | None = None,
) -> LedgerEntry:
    """Records whether a failed or interrupted push made a version. The caller must hold the kernel's lock."""
    assert entry.kernel
    note(f"checking whether the push of {entry.name} arrived")
    was_refused = isinstance(failure, RequestRefused)
    for _ in arrival_polls(entry.pushed, was_refused=was_refused):
        newest = kernels.find_own_version(kaggle, entry.kernel)
        for number in range(newest.number, entry.after_version, -1) if newest else ():
            is_newest = newest and number == newest.number
            version = newest if is_newest else kernels.find_own_version(kaggle, entry.kernel, number)
            if version and kernels.script_digest(version.script) == entry.script:
                note(f"it arrived as version {number}")
                return ledger.update(entry, outcome="running", version=number)
    cause = failure.reason if failure else "it was interrupted"
    error = cause if was_refused else f"the push did not arrive: {cause}"
    return ledger.update(entry, outcome="unsent", error=error)


def _advice(kaggle: Kaggle, ledger: Ledger, entry: LedgerEntry, refusal: RequestRefused) -> str:
    if refusal.status == 409:
        return f"the name is taken on Kaggle; set another `name` in {ledger.spec_of(entry)}"
    if "session" not in refusal.reason.lower():
        return "no run was started; correct the cause, and push again"
    limit = "Kaggle allows two GPU runs at once"
    for other in ledger.pushes():
        # The ledger says `running` until somebody looks, so Kaggle is asked which runs still are.
        if other.outcome == "running" and kernels.is_active(kaggle, str(other.kernel), other.version or 0):
            wait = entry_command("status", ledger, other, "--wait")
            return f"{limit}; wait for {other.label} with `{wait}`, then repeat this command"
    return f"{limit}, and neither is in this ledger; wait for one or stop it on kaggle.com, then push again"
