"""Brings a version's log and files here, beside the Plan that was pushed."""

import ast
import json
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from kneec.base.errors import CheckError, InputError
from kneec.base.writing import write_file
from kneec.kaggle import kernels, sources
from kneec.kaggle.cache import cache_folder
from kneec.kaggle.connection import Kaggle
from kneec.kaggle.waiting import WAITS, polls
from kneec.ledger import Entry
from kneec.render.kernel import PLAN
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import MEMBERS, RECEIPT, SUBMISSION, oof_file

LOG = "log.txt"


def output_folder(entry: Entry) -> Path:
    assert entry.kernel
    return Path("runs", "kaggle", entry.kernel.partition("/")[2], f"v{entry.version}")


def keep_plan(plan: Plan) -> None:
    write_file(cache_folder("plans") / plan.sha256, plan.model_dump_json())


def pushed_script(kaggle: Kaggle, entry: Entry) -> str | None:
    """The script of the entry's version, or None if Kaggle no longer has it.

    A kernel that was deleted and created again counts from 1, so the version number alone proves nothing.
    """
    assert entry.kernel and entry.version
    version = kernels.find_version(kaggle, entry.kernel, entry.version)
    return version.script if version and kernels.script_digest(version.script) == entry.script else None


def pushed_plan(kaggle: Kaggle, entry: Entry) -> Plan:
    """Never the spec's, which may have been edited since. On another machine it comes from the script."""
    assert entry.kernel and entry.plan
    if (kept := cache_folder("plans") / entry.plan).is_file():
        text = kept.read_text(encoding="utf-8")
    else:
        if (script := pushed_script(kaggle, entry)) is None:
            raise CheckError(f"Kaggle does not show the script pushed as {entry.label}", help="push again")
        values = (node.value for node in ast.parse(script).body if isinstance(node, ast.Assign))
        text = ast.literal_eval(next(values))
    try:
        return Plan.model_validate_json(text)
    except ValidationError:
        raise CheckError(f"{entry.label} was pushed by another kneec", help="use it, or push again") from None


def results_of(plan: Plan) -> list[str]:
    """What a sound run of the plan leaves, beside the members' predictions."""
    tables = [oof_file(family.name) for family in plan.families] if plan.task.kind == "oof" else []
    return [RECEIPT, *tables, *([SUBMISSION] if plan.task.kind == "submit" else [])]


def fetch_outputs(kaggle: Kaggle, entry: Entry, plan: Plan, *, is_complete: bool) -> Path:
    """Takes only the names that the plan gives, so no name from Kaggle ever becomes a path."""
    assert entry.kernel
    folder = output_folder(entry)
    if any(folder.glob("[!.]*")) and not (folder / PLAN).exists():
        raise InputError(f"will not write into {folder}: kneec did not make it", help="move it away")
    for _ in polls(WAITS.listing_delay if is_complete else 0):
        addresses, log = kernels.list_output(kaggle, entry.kernel, entry.version)
        if addresses.keys() >= set(results_of(plan)):
            break
    write_file(folder / PLAN, plan.model_dump_json(indent=2) + "\n")
    # The log goes first and comes back last, and so marks a folder that is whole.
    for name in (LOG, MEMBERS, *results_of(plan)):
        (folder / name).unlink(missing_ok=True)
    for name in (MEMBERS, *results_of(plan)):
        if name in addresses:
            content = kaggle.retrying(f"download {name}", partial(_content, kaggle, addresses[name]))
            write_file(folder / name, content)
    write_file(folder / LOG, _plain(log).encode(errors="replace"))
    return folder


def is_fetched(entry: Entry) -> bool:
    folder = output_folder(entry)
    try:
        return (folder / LOG).exists() and Plan.model_validate_json(
            (folder / PLAN).read_bytes()
        ).sha256 == entry.plan
    except (OSError, ValidationError):
        return False


def _content(kaggle: Kaggle, address: str) -> bytes:
    with sources.open_address(kaggle, address) as response:
        return response.content


def _plain(log: str) -> str:
    """Kaggle keeps a log as a JSON list of what was printed, and when."""
    try:
        return "".join(event["data"] for event in json.loads(log))
    except (ValueError, TypeError, KeyError):
        return log
