"""Downloads a version's log and files, and stores them beside the plan that was pushed."""

import ast
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from kneec.base.cache import cache_folder
from kneec.base.errors import CheckError, InputError
from kneec.base.writing import write_file
from kneec.kaggle import kernels, sources
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.waiting import WAITS, polls
from kneec.ledger import LedgerEntry
from kneec.render.kernel import PLAN
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import MEMBERS, RECEIPT, SUBMISSION, counts_file, oof_file

LOG = "log.txt"
_RECENT_VERSIONS = 4


def output_folder(entry: LedgerEntry) -> Path:
    """Returns the folder into which a version's output is downloaded: `runs/kaggle/NAME/vN`."""
    assert entry.kernel
    return Path("runs", "kaggle", entry.kernel.partition("/")[2], f"v{entry.version}")


def cache_plan(plan: Plan) -> None:
    """Saves the plan in the user's cache, so that `pushed_plan` need not download it."""
    write_file(cache_folder("plans") / plan.sha256, plan.model_dump_json())


def pushed_script(kaggle: Kaggle, entry: LedgerEntry) -> str | None:
    """Returns the script of the entry's version, or None if Kaggle no longer has it.

    A kernel that was deleted and created again counts from 1, so the script's digest is compared too.
    """
    assert entry.kernel and entry.version
    version = kernels.find_own_version(kaggle, entry.kernel, entry.version)
    return version.script if version and kernels.script_digest(version.script) == entry.script else None


def pushed_plan(kaggle: Kaggle, entry: LedgerEntry) -> Plan:
    """Returns the plan as it was pushed, from the user's cache or else from the script on Kaggle."""
    assert entry.kernel and entry.plan
    if (kept := cache_folder("plans") / entry.plan).is_file():
        text = kept.read_text(encoding="utf-8")
    else:
        if (script := pushed_script(kaggle, entry)) is None:
            raise CheckError(f"Kaggle does not show the script pushed as {entry.label}", help="push again")
        assignments = (node for node in ast.parse(script).body if isinstance(node, ast.Assign))
        text = next(ast.literal_eval(a.value) for a in assignments if ast.unparse(a.targets[0]) == "PLAN")
    try:
        return Plan.model_validate_json(text)
    except ValidationError:
        raise CheckError(
            f"{entry.label} was pushed by another version of kneec", help="use that version, or push again"
        ) from None


def expected_files(plan: Plan) -> list[str]:
    """Returns the names of the files that a successful run of the plan writes."""
    tables = [oof_file(family.name) for family in plan.families] if plan.task.kind == "oof" else []
    tables += [counts_file(Path(oof_file(f.name))).name for f in plan.families if f.window_counts]
    return [RECEIPT, MEMBERS, *tables, *([SUBMISSION] if plan.task.kind == "submit" else [])]


def fetch_outputs(kaggle: Kaggle, entry: LedgerEntry, plan: Plan, *, is_complete: bool) -> Path | None:
    """Downloads a finished run's files. Returns None while Kaggle hides them because another version runs.

    Only the names that the plan gives are downloaded, so no name from Kaggle ever becomes a path.
    """
    assert entry.kernel
    folder = output_folder(entry)
    if any(folder.glob("[!.]*")) and not (folder / PLAN).exists():
        raise InputError(f"will not write into {folder}: kneec did not make it", help="move it away")
    for _ in polls(WAITS.listing_delay if is_complete else 0):
        addresses, log = kernels.list_output(kaggle, entry.kernel, entry.version)
        if addresses.keys() >= set(expected_files(plan)):
            break
        if not addresses and _another_version_is_active(kaggle, entry):
            return None
    write_file(folder / PLAN, plan.model_dump_json(indent=2) + "\n")
    # The log is removed first and written last, so its presence shows that the download finished.
    for name in (LOG, *expected_files(plan)):
        (folder / name).unlink(missing_ok=True)
    for name in expected_files(plan):
        if name in addresses:
            content = kaggle.retrying(f"download {name}", partial(_content, kaggle, addresses[name]))
            write_file(folder / name, content)
    write_file(folder / LOG, log.encode(errors="replace"))
    return folder


def _another_version_is_active(kaggle: Kaggle, entry: LedgerEntry) -> bool:
    assert entry.kernel
    newest = kernels.find_version(kaggle, entry.kernel)
    recent = range(1, newest.number + 1)[-_RECENT_VERSIONS:] if newest else ()
    return any(kernels.is_active(kaggle, entry.kernel, n) for n in recent if n != entry.version)


def ensure_fetched(kaggle: Kaggle, entry: LedgerEntry) -> Path | None:
    """Returns the folder with a finished run's files, downloading them first if they are not there.

    Returns None if Kaggle does not offer them. The caller must hold the kernel's lock.
    """
    if not (entry.kernel and entry.version) or entry.outcome == "running":
        return None
    if _is_fetched(entry):
        return output_folder(entry)
    if not pushed_script(kaggle, entry) or kernels.is_active(kaggle, entry.kernel, entry.version):
        return None
    fetch_outputs(kaggle, entry, pushed_plan(kaggle, entry), is_complete=bool(entry.measured_studies))
    return output_folder(entry) if _is_fetched(entry) else None


def fetched_plan(folder: Path) -> Plan:
    """Reads the plan that is stored in a downloaded run's folder."""
    return Plan.model_validate_json((folder / PLAN).read_bytes())


def _is_fetched(entry: LedgerEntry) -> bool:
    folder = output_folder(entry)
    try:
        plan = fetched_plan(folder)
    except (OSError, ValidationError):
        return False
    # Only a run that passed has measurements, and only such a run is sure to have left every file.
    expected = [LOG, *(expected_files(plan) if entry.measured_studies else ())]
    return plan.sha256 == entry.plan and all((folder / name).exists() for name in expected)


def _content(kaggle: Kaggle, address: str) -> bytes:
    with sources.open_address(kaggle, address) as response:
        return response.content
