"""Prints progress notes and transfer bars on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import filesize, progress
from rich.console import Console

from kneec.base.errors import printable


def note(text: str) -> None:
    """Prints one line of progress on stderr, with any control characters escaped."""
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def transfer_progress(what: str, size: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Announces a transfer and yields a function to call with each count of bytes.

    A terminal also gets a bar.
    """
    note(f"{what} ({filesize.decimal(size)})" if size else what)
    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=size, completed=done)
        yield lambda count: bar.advance(task, count)
