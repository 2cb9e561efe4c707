"""Builds the commands that messages suggest, with every option needed to act on the right push."""

import os
import shlex
from pathlib import Path

from kneec.ledger import Ledger, LedgerEntry

_DEFAULT_CATALOGS = (Path("catalog.yaml"), Path("specs/catalog.yaml"))


def entry_command(command: str, ledger: Ledger, entry: LedgerEntry, *options: str) -> str:
    """Returns a `kneec status` or `kneec submit` command that refers to exactly this entry."""
    words = ["kneec", command, entry.name, *options]
    namesakes = [other.id for other in ledger.pushes() if other.name == entry.name]
    if entry.version and entry.id not in namesakes[-1:] and "--version" not in options:
        words += ["--version", str(entry.version)]
    if (catalog := Path(os.path.relpath(ledger.catalog))) not in _DEFAULT_CATALOGS:
        words += ["--catalog", str(catalog)]
    return shlex.join(words)


def push_command(ledger: Ledger, entry: LedgerEntry, *options: str) -> str:
    """Returns the command that pushes the entry's spec again, with the same task and image."""
    spec = os.path.relpath(ledger.spec_of(entry) or "SPEC")
    studies = str(entry.limit or entry.planned_studies)
    if entry.task == "calibrate":
        return shlex.join(["kneec", "calibrate", spec, "--kaggle", "--studies", studies])
    if entry.task == "verify":
        return shlex.join(["kneec", "verify", spec, "--kaggle", *entry.options])
    words = ["kneec", "push", *options, spec]
    if entry.task == "oof":
        words.append("--oof")
    if entry.task == "rehearse" or entry.limit:
        words += ["--rehearse", studies]
    if entry.image:
        words += ["--image", entry.image]
    return shlex.join(words)
