"""The console and its tables. They never read a user's text as markup."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Column, Table

from kneec.base.errors import printable


def console(*, stderr: bool = False) -> Console:
    """Returns a console as wide as the terminal, which does not wrap lines when its output is piped."""
    # A pipe has no width, and its reader wants whole names.
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = shutil.get_terminal_size().columns if is_terminal else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def table(*headers: str) -> Table:
    """An empty table with these headers. A header that starts with `>` aligns its column to the right."""
    columns = (
        Column(h.lstrip(">"), justify="right" if h[:1] == ">" else "left", overflow="fold") for h in headers
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def weights_table(weights: Mapping[str, Mapping[str, float]]) -> Table:
    """A table of each finding's families and their weights. Findings with equal weights share a row."""
    findings_by_row = defaultdict(list)
    for finding, own in weights.items():
        shares = (f"{name} {percent(weight / sum(own.values()))}" for name, weight in own.items() if weight)
        findings_by_row[", ".join(shares) or "none"].append(finding)
    rows = table("findings", "weights")
    # The commonest row comes last, where it can be called "the other" findings instead of being listed.
    commonest = max(findings_by_row, key=lambda row: len(findings_by_row[row]))
    for row in sorted(findings_by_row, key=lambda row: row == commonest):
        names = findings_by_row[row]
        is_rest = row == commonest and len(names) > 3
        rest = f"{'the other' if len(names) < len(weights) else 'all'} {len(names)} findings"
        rows.add_row(rest if is_rest else printable(", ".join(names)), row)
    return rows
