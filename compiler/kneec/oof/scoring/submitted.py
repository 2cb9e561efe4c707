"""Recovers a ledger entry's spec as it was when it was pushed."""

from contextlib import ExitStack, suppress
from pathlib import Path

from kneec.base.errors import InputError, KneecError
from kneec.base.git import Repository
from kneec.ledger import Ledger, LedgerEntry
from kneec.oof.scoring.targets import EnsembleResolver
from kneec.spec.spec import Spec, load_spec


def submitted_spec(entry: LedgerEntry, ledger: Ledger, targets: EnsembleResolver, closing: ExitStack) -> Spec:
    """Returns the spec that gives the entry's plan, from disk or else from the entry's commit.

    An entry that was added by hand has no plan, so the spec on disk is trusted. Raises InputError if neither
    fits.
    """
    path = ledger.spec_of(entry) or targets.spec_file(entry.name)
    if path is None:
        raise InputError(f"there is no spec named {entry.name}")
    if entry.plan is None:
        return targets.load(path)
    with suppress(KneecError):
        if _is_pushed(spec := targets.load(path), entry):
            return spec
    with suppress(KneecError):
        if entry.commit and _is_pushed(spec := _committed(path, entry.commit, closing), entry):
            return spec
    raise InputError(f"neither {entry.spec or path} nor its commit still gives the plan that was pushed")


def _is_pushed(spec: Spec, entry: LedgerEntry) -> bool:
    return spec.declared_plan().sha256 == entry.plan


def _committed(path: Path, commit: str, closing: ExitStack) -> Spec:
    repository = closing.enter_context(Repository(path.absolute().parent))
    return load_spec(path.absolute(), repository.revision(commit.removesuffix("-dirty")))
