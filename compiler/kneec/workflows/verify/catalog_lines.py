"""Formats the catalog lines that `kneec verify` suggests for correcting a mismatch."""

import json
from collections.abc import Mapping, Sequence

from kneec.spec.catalog import Catalog
from kneec.spec.members import FOLD
from kneec.spec.model_schema import CheckpointEntry
from kneec.spec.table_schema import OofEntry
from kneec_runtime.plan import Family, Member


def oof_line(entry: OofEntry) -> str:
    """Formats an `oof:` line for this entry."""
    return f"oof: {_flow(entry.model_dump(exclude_defaults=True))}"


def list_line(key: str, values: Sequence[str]) -> str:
    """Formats a `key: [values]` line."""
    return f"{key}: {json.dumps(list(values), ensure_ascii=False)}"


def checkpoints_line(members: Sequence[Member]) -> str:
    """Formats a `checkpoints:` line that lists every member with its file, key and fold."""
    entries = ({"file": m.checkpoint.file, "key": m.checkpoint.key, "fold": m.fold} for m in members)
    return f"checkpoints: [{', '.join(map(_flow, entries))}]"


def key_line(catalog: Catalog, family: Family) -> str:
    """Formats a `checkpoints:` line with the members' keys, keeping any {fold} pattern of the catalog."""
    typed = catalog.entry(family.name).checkpoints
    entry = typed[0] if isinstance(typed, list) and len(typed) == 1 else typed
    file = entry.file if isinstance(entry, CheckpointEntry) else entry
    if isinstance(file, str) and FOLD in file and len(family.members) > 1:
        return f"checkpoints: {_flow({'file': file, 'key': family.members[0].checkpoint.key})}"
    return checkpoints_line(family.members)


def _flow(values: Mapping[str, object]) -> str:
    items = (f"{key}: {json.dumps(v, ensure_ascii=False)}" for key, v in values.items() if v is not None)
    return f"{{{', '.join(items)}}}"
