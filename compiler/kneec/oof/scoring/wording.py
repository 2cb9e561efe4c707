"""What every output about the OOF bank says first, and how it writes its numbers."""

from collections import defaultdict

from kneec.base.errors import printable
from kneec.oof.scoring.measures import Basis

SYNTHETIC = "SYNTHETIC: this bank is made up, and its scores say nothing of any real model"


def number(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


def basis_lines(basis: Basis, fold: int | None = None) -> list[str]:
    scope = "" if fold is None else f" of fold {fold}"
    primary = f"primary score: the mean macro AUC against {', '.join(basis.primary)}"
    lines = [f"{basis.studies:,} shared studies{scope}; {primary}"]
    losers = defaultdict(list)
    for name, lost in basis.lost.items():
        losers[lost].append(name)
    lines += [f"  {lost:,} studies lost from {', '.join(names)}" for lost, names in sorted(losers.items())]
    for name, counts in basis.labels.items():
        left_out = f"; left out, with one class: {', '.join(counts.one_class)}" if counts.one_class else ""
        lines.append(
            f"  {name}: {counts.positive:,} positive, {counts.negative:,} negative, "
            f"{counts.skipped:,} skipped labels{left_out}"
        )
    return list(map(printable, lines))
