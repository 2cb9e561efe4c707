"""Decides which build or push a command refers to, given a spec, a name or no argument."""

from pathlib import Path

from kneec.base.errors import CheckError, InputError, KneecError, suggest
from kneec.base.portable import command_line, relative_path
from kneec.ledger import Ledger, LedgerEntry
from kneec.render.builds import built_specs
from kneec.spec.spec import load_spec
from kneec.workflows.results.advice import entry_command, push_command


def only_built_spec(output: Path) -> Path:
    """Returns the one spec that is built in `output`. Raises InputError if there is none, or several."""
    specs = sorted({Path(relative_path(path)) for path in built_specs(output).values()})
    if not specs:
        raise InputError(
            f"nothing is built in {output}", help="name the spec to push, as in `kneec push SPEC`"
        )
    if len(specs) > 1:
        choices = "".join(f"\nkneec push {command_line(path)}" for path in specs)
        raise InputError(
            f"{output} has {len(specs)} builds, so it is unclear which one to push",
            help=f"choose one of these commands:{choices}",
        )
    return specs[0]


def entries_of(ledger: Ledger, entries: list[LedgerEntry], target: str) -> list[LedgerEntry]:
    """Returns the entries that match `target`, which is a spec's path or a kernel's name."""
    spec = ledger.spec_key(Path(target))
    if chosen := [entry for entry in entries if target == entry.name or spec == entry.spec]:
        return chosen
    names = (entry.name for entry in entries)
    if Path(target).is_file():
        help = f"run `kneec push {command_line(target)}`"
    else:
        help = suggest(target, names) if entries else "run `kneec push SPEC`"
    raise InputError(f"{ledger.path} records no push of {target}", help=help)


def pushes(ledger: Ledger, target: str | None, version: int | None) -> list[LedgerEntry]:
    """Returns the pushes of `target` (a spec's path or a kernel's name), or all pushes, most recent last."""
    entries = ledger.pushes()
    if not entries:
        raise InputError(f"{ledger.path} records no push", help="run `kneec push SPEC`")
    if target:
        entries = entries_of(ledger, entries, target)
    if version and not (entries := [entry for entry in entries if entry.version == version]):
        raise InputError(
            f"{ledger.path} records no such version",
            help="run `kneec status --all` to list the pushed versions",
        )
    return entries


def entry_to_submit(ledger: Ledger, target: str | None, version: int | None) -> LedgerEntry:
    """Returns the push that `kneec submit` refers to.

    It refuses to guess, as a day has only five submissions.
    """
    entries = pushes(ledger, target, version)
    newest = {entry.name: entry for entry in entries if entry.task == "submit"}
    if not newest:
        return entries[-1]
    entry = next(entry for entry in reversed(entries) if entry.task == "submit")
    waiting = [other for other in newest.values() if other.outcome in ("pushing", "running", "passed")]
    if entry in waiting and len(waiting) > 1:
        choices = "".join(f"\n{entry_command('submit', ledger, other)}" for other in waiting)
        raise InputError(
            f"{len(waiting)} kernels could be submitted", help=f"choose one of these commands:{choices}"
        )
    if entry in waiting and not version:
        _check_is_current(ledger, entry)
    return entry


def _check_is_current(ledger: Ledger, entry: LedgerEntry) -> None:
    spec = ledger.spec_of(entry)
    try:
        if spec and load_spec(spec).plan().sha256 == entry.plan:
            return
    except KneecError:
        pass
    as_it_is = push_command(ledger, entry, "--submit")
    as_pushed = entry_command("submit", ledger, entry, "--version", str(entry.version))
    raise CheckError(
        f"{spec} has changed since it was pushed as {entry.label}",
        help=f"`{as_it_is}` submits the spec as it is now; `{as_pushed}` submits what was pushed",
    )
