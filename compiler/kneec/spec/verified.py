"""Reads and writes `catalog.verified`, the record of the members that have passed `kneec verify`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from kneec.base.errors import InputError
from kneec.base.files import read_limited
from kneec.base.writing import write_file
from kneec.spec.calculation import calculation, current_sha256, differences
from kneec.spec.catalog import Catalog
from kneec.spec.lock_schema import Calculation
from kneec_runtime.plan import Family, Frozen, Member


class VerificationPass(Frozen):
    """A record that one member reproduced one table, with the weights and settings that it had then."""

    member: str
    table: str
    """The table's path, relative to the catalog."""
    studies: int
    largest_difference: float
    tolerance: float
    calculation: Calculation


class _Record(Frozen):
    """The contents of `catalog.verified`."""

    format: Literal[1] = 1
    passes: list[VerificationPass] = []


@dataclass(frozen=True)
class VerificationStatus:
    """Whether a family counts as verified with its current weights and settings."""

    verified: bool
    reason: str | None = None
    """Why a family that has passed before does not count as verified."""


def record_path(catalog: Catalog) -> Path:
    """Returns the path of the catalog's `.verified` file."""
    return catalog.path.with_suffix(".verified")


def read_passes(catalog: Catalog) -> list[VerificationPass]:
    """Reads the recorded passes, from the disk or the git revision that the catalog was read from."""
    files, path = catalog.document.files, record_path(catalog)
    try:
        return _Record.model_validate_json(read_limited(files, path).decode("utf-8-sig", "replace")).passes
    except FileNotFoundError:
        return []
    except (OSError, ValidationError):
        help = "restore it from git, upgrade kneec, or delete it and verify again"
        raise InputError(f"{files.label(path)} is not a record that this kneec reads", help=help) from None


def update_passes(
    catalog: Catalog, passed: Sequence[VerificationPass], failed: Sequence[VerificationPass]
) -> bool:
    """Adds the new passes and drops those that no longer hold. Returns whether the file changed.

    A member keeps a pass for each table and window count, so that specs with different counts can coexist.
    """

    def is_replaced(old: VerificationPass, new: VerificationPass) -> bool:
        changed = differences(old.calculation, new.calculation)
        return old.member == new.member and (
            bool(set(changed) - {"windows"}) if changed else old.table == new.table
        )

    def is_refuted(old: VerificationPass, new: VerificationPass) -> bool:
        same_subject = (old.member, old.table) == (new.member, new.table)
        return same_subject and not differences(old.calculation, new.calculation)

    before = read_passes(catalog)
    kept = [
        old
        for old in before
        if not any(is_replaced(old, new) for new in passed)
        and not any(is_refuted(old, new) for new in failed)
    ]
    after = sorted([*kept, *passed], key=lambda one: (one.member, one.table, one.calculation["windows"]))
    if after != before:
        # One line for each pass, so that git merges the passes of two branches.
        lines = ",\n".join(f" {json.dumps(one.model_dump())}" for one in after)
        write_file(record_path(catalog), f'{{"format": 1, "passes": [\n{lines}\n]}}\n')
    return after != before


def verification_status(catalog: Catalog, families: Iterable[Family]) -> dict[str, VerificationStatus]:
    """Returns each family's status.

    It is verified if every member passed with its current weights and settings.
    """
    passes: dict[str, list[VerificationPass]] = {}
    try:
        for one in read_passes(catalog):
            passes.setdefault(one.member, []).append(one)
    except InputError as error:
        return {family.name: VerificationStatus(False, error.problems[0].message) for family in families}
    return {family.name: _status(catalog, family, passes) for family in families}


def _status(
    catalog: Catalog, family: Family, passes: Mapping[str, Sequence[VerificationPass]]
) -> VerificationStatus:
    def changes(member: Member) -> list[str]:
        now = calculation(catalog, family, [member])
        return min((differences(one.calculation, now) for one in passes[member.name]), key=len)

    known = [member for member in family.members if member.name in passes]
    if not known:
        return VerificationStatus(False)
    changed = list(dict.fromkeys(aspect for member in known for aspect in changes(member)))
    if changed == ["windows"]:
        counts = " or ".join(dict.fromkeys(one.calculation["windows"][0] for one in passes[known[0].name]))
        return VerificationStatus(False, f"it passed at {counts} windows, and runs {family.windows}")
    if changed and not all(current_sha256(catalog, member.checkpoint) for member in known):
        return VerificationStatus(False, "its weights are not locked")
    if changed:
        return VerificationStatus(False, f"its {' and '.join(changed)} changed after it passed")
    if len(known) < len(family.members):
        return VerificationStatus(
            False, f"it has passed for only {len(known)} of its {len(family.members)} members"
        )
    return VerificationStatus(True)


def status_json(statuses: Mapping[str, VerificationStatus]) -> dict[str, object]:
    """Returns the families' statuses in the form that `--format json` prints."""
    return {name: asdict(status) for name, status in statuses.items()}


def describe_status(statuses: Mapping[str, VerificationStatus]) -> str:
    """Names the verified families, and then the others with the reason for each."""
    verified = [name for name, status in statuses.items() if status.verified]
    others = [
        f"{name} ({status.reason})" if status.reason else name
        for name, status in statuses.items()
        if not status.verified
    ]
    if not (verified or any(status.reason for status in statuses.values())):
        return "no family"
    return "; ".join([", ".join(verified) or "no family", *([f"not {', '.join(others)}"] if others else [])])
