"""Shows a local kernel's log as a progress bar."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from kneec.base.errors import printable
from kneec.cli.views.tables import console

_PROGRESS = re.compile(r"kneec: (\d+)/(\d+) studies, (.*)")
_FAILURE = "kneec: failed: "


@contextmanager
def kernel_progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that displays each line of a kernel's log: as a bar on a terminal, else as text."""
    out = console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    failed = False
    with Progress(*columns, console=out, disable=not out.is_terminal) as bar:
        task = bar.add_task("loading members", total=None)

        def show(line: str) -> None:
            nonlocal failed
            # The cause comes back through the receipt, as this command's error.
            failed = failed or line.startswith(_FAILURE)
            if out.is_terminal and (progress := _PROGRESS.fullmatch(line)):
                bar.update(task, completed=int(progress[1]), total=int(progress[2]), description=progress[3])
            elif not failed:
                out.print(printable(line), soft_wrap=True)

        yield show
