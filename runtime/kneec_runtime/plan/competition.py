"""Describes the competition's files and limits, and recognises the names of its findings."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.identity import NotHashed


@lru_cache(maxsize=4096)
def finding_key(name: str) -> str:
    """Normalises a finding's name for comparison, by dropping case, spaces and punctuation."""
    return "".join(c for c in name.casefold() if c.isalnum() and c != "\u02bc")


def finding_sets(names: Sequence[str], findings: Sequence[str]) -> dict[str, dict[str, list[int]]]:
    """Groups column names that contain a finding by their prefix and suffix, such as `pred{finding}`.

    Each group maps its findings to their positions in `names`. The largest group comes first.
    """
    sets: dict[str, dict[str, list[int]]] = {}
    for position, name in enumerate(names):
        for finding in findings:
            before, found, after = finding_key(name).partition(finding_key(finding))
            if found:
                sets.setdefault(f"{before}{{finding}}{after}", {}).setdefault(finding, []).append(position)
    return dict(sorted(sets.items(), key=lambda item: (-len(item[1]), len(item[0]))))


def listed_findings(value: object, findings: Sequence[str]) -> list[str | None] | None:
    """Interprets `value` as a saved list of findings, or returns None if it is not one.

    The result has the finding that each entry names, or None for an entry that names no finding. `value` may
    be a sequence or array of names, a mapping between names and positions, or a string of joined names. The
    names may share a prefix or suffix. At least two must be findings, unless the only entry is one.
    """
    names = _as_names(value)
    if len(names) == 1:
        # The names may be joined without separators, as in the buffer of a pandas string Index.
        pieces = re.split(f"({'|'.join(map(finding_key, findings))})", finding_key(names[0]))
        names = list(filter(None, pieces)) if len(pieces) > 2 * len(findings) else names
    pattern, named = next(iter(finding_sets(names, findings).items()), ("", {}))
    is_one_finding = len(names) == 1 and pattern == "{finding}" and not isinstance(value, str)
    if len(named) < 2 and not is_one_finding:
        return None
    by_position = {position: finding for finding, positions in named.items() for position in positions}
    return [by_position.get(position) for position in range(len(names))]


def findings_help(count: int, names: Sequence[str | None] = ()) -> str:
    """Returns advice on declaring a model with `count` outputs in the catalog, using any known `names`."""
    listed = ", ".join(name or "FINDING" for name in names or [None] * count)
    return (
        f"if the model predicts {count} finding{'s' * (count != 1)}, give its family "
        f"`findings: [{listed}]`, in the order of its outputs"
    )


def _as_names(value: object) -> list[str]:
    if getattr(getattr(value, "dtype", None), "kind", None) in ("U", "S", "O") and hasattr(value, "squeeze"):
        is_one_name = getattr(value, "shape", None) == (1,)
        value = value.squeeze().tolist()
        value = [value] if is_one_name and not re.search(r"[,;|\n]", str(value)) else value
    if isinstance(value, Mapping):
        for pairs in (value.items(), [(name, position) for position, name in value.items()]):
            by_position = {str(position): name for position, name in pairs if isinstance(position, int | str)}
            positions = [str(position + ("0" not in by_position)) for position in range(len(value))]
            if by_position.keys() == set(positions):
                return _as_names([by_position[position] for position in positions])
    if isinstance(value, bytes):
        value = value[:20_000].decode(errors="replace")
    if isinstance(value, str):
        # The text may be a whole configuration file, so drop any `key:` or `key=` before an entry.
        entries = filter(finding_key, re.split(r"[,;|\n\[\]]", value[:20_000]))
        value = [re.split("[:=]", entry)[-1] for entry in entries]
    if not isinstance(value, list | tuple) or len(value) > 1000:
        return []
    names = list(map(_as_name, value))
    return names if all(isinstance(name, str) for name in names) else []


def _as_name(entry: Any) -> Any:
    """Extracts the name from an entry such as `(0, "ACL")` or `{"name": "ACL"}`, but not from a score."""
    parts = list(dict.values(entry)) if isinstance(entry, dict) else entry
    if isinstance(parts, list | tuple) and all(isinstance(part, str | int) for part in parts):
        texts = [part for part in parts if isinstance(part, str)]
        return texts[0] if len(texts) == 1 else None
    return entry.decode(errors="replace") if isinstance(entry, bytes) else entry


def _distinct(findings: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(map(finding_key, findings))) < len(findings):
        raise ValueError("two findings have the same name")
    return findings


class SplitPaths(Frozen):
    """The paths of the study table, series table and image folder of the test or training data."""

    studies: str
    series: str
    images: str


class SeriesTableColumns(Frozen):
    """The names of the columns in the competition's series table."""

    study: str
    series: str
    plane: str
    fluid: str
    fat_suppressed: str


class Competition(Frozen):
    """A Kaggle competition's findings, data layout, hidden test size and time limit."""

    format: Literal[1] = 1
    slug: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]*$")]
    findings: Annotated[tuple[str, ...], Field(min_length=1), AfterValidator(_distinct)]
    columns: SeriesTableColumns
    test: SplitPaths
    train: SplitPaths
    sample_submission: str
    hidden_studies: Annotated[int, Field(gt=0)]
    limit_minutes: Annotated[float, Field(gt=0)]
    efficiency_auc_per_hour: Annotated[Annotated[float, Field(gt=0)] | None, NotHashed] = None
    """The AUC that the efficiency prize deducts for each hour of run time, for `select --efficiency`."""
