"""Builds the commands that messages suggest, with every option needed to act on the right push."""

from pathlib import Path

from kneec.base.portable import command_line, relative_path
from kneec.ledger import Ledger, LedgerEntry

_DEFAULT_CATALOGS = (Path("catalog.yaml"), Path("specs/catalog.yaml"))


def entry_command(command: str, ledger: Ledger, entry: LedgerEntry, *options: str) -> str:
    """Returns a `kneec status` or `kneec submit` command that refers to exactly this entry."""
    words = ["kneec", command, entry.name, *options]
    namesakes = [other.id for other in ledger.pushes() if other.name == entry.name]
    if entry.version and entry.id not in namesakes[-1:] and "--version" not in options:
        words += ["--version", str(entry.version)]
    if (catalog := Path(relative_path(ledger.catalog))) not in _DEFAULT_CATALOGS:
        words += ["--catalog", str(catalog)]
    return command_line(*words)


def push_command(ledger: Ledger, entry: LedgerEntry, *options: str) -> str:
    """Returns the command that pushes the entry's spec again, with the same task and image."""
    spec = relative_path(ledger.spec_of(entry) or "SPEC")
    studies = str(entry.limit or entry.planned_studies)
    if entry.task == "calibrate":
        return command_line("kneec", "calibrate", spec, "--kaggle", "--studies", studies)
    if entry.task == "verify":
        return command_line("kneec", "verify", spec, "--kaggle", *entry.options)
    words = ["kneec", "push", *options, spec]
    if entry.task == "oof":
        words.append("--oof")
    if entry.task == "rehearse" or entry.limit:
        words += ["--rehearse", studies]
    if entry.image:
        words += ["--image", entry.image]
    return command_line(*words)
