"""Terminal tables in which a user's text is never markup."""

import shutil
import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table


def console(*, stderr: bool = False) -> Console:
    # A pipe has no width, and its reader wants whole names.
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = shutil.get_terminal_size().columns if is_terminal else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def table(*headers: str) -> Table:
    """A header that starts with `>` is a column of numbers."""
    columns = (
        Column(h.lstrip(">"), justify="right" if h[:1] == ">" else "left", overflow="fold") for h in headers
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
