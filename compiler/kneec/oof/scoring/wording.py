"""Formats the summary of the bank that opens the output of `score`, `select` and `report`."""

from collections import defaultdict

from kneec.base.errors import printable
from kneec.base.text import counted
from kneec.oof.scoring.measures import Basis

SYNTHETIC = "SYNTHETIC: this example data is made up, so its scores say nothing about real models"


def number(value: float | None, form: str = ".4f") -> str:
    """Formats a score for a table, with "-" for a missing one."""
    return "-" if value is None else format(value, form)


def basis_lines(basis: Basis, fold: int | None = None, *, detail: bool = True) -> list[str]:
    """Says which studies and labels the scores use, and what they leave out. `detail` adds label counts."""
    scope = "" if fold is None else f" of fold {fold}"
    references = f"{'averaged over' if len(basis.primary) > 1 else 'against'} {', '.join(basis.primary)}"
    lines = [f"Scores are macro AUC on {basis.studies:,} studies{scope}, {references}."]
    tables_by_loss = defaultdict(list)
    for name, lost in basis.lost.items():
        tables_by_loss[lost].append(name)
    lines += [
        f"Left out {counted(lost, 'study', 'studies')} of {', '.join(names)}, which another table lacks."
        for lost, names in sorted(tables_by_loss.items())
    ]
    for name, counts in basis.labels.items():
        if detail:
            lines.append(
                f"{name} has {counts.positive:,} positive, {counts.negative:,} negative and "
                f"{counts.skipped:,} skipped labels."
            )
        if counts.one_class:
            lines.append(
                f"Left out {', '.join(counts.one_class)}, where {name} has labels of only one class."
            )
    return list(map(printable, lines))
