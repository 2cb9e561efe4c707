"""What the commands that read the OOF bank show alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress

from kneec.cli.views.tables import console
from kneec.oof.scoring.measures import Basis
from kneec.oof.scoring.wording import SYNTHETIC, basis_lines


def heading(basis: Basis, fold: int | None = None) -> list[str]:
    return [SYNTHETIC] * basis.synthetic + basis_lines(basis, fold)


@contextmanager
def search_progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, which is gone afterwards."""
    out = console(stderr=True)
    columns = ("searching", BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
