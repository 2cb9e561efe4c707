"""Output that `score`, `select` and `report` share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress

from kneec.cli.views.tables import console
from kneec.oof.scoring.measures import Basis
from kneec.oof.scoring.wording import SYNTHETIC, basis_lines


def data_lines(basis: Basis, fold: int | None = None, *, detail: bool) -> list[str]:
    """The sentences that say what data the scores were computed on."""
    return basis_lines(basis, fold, detail=detail) + [f"{SYNTHETIC}."] * basis.synthetic


@contextmanager
def search_progress() -> Iterator[Callable[[int, int], None]]:
    """Shows the search's progress on a terminal. Yields a function that takes the done and total counts."""
    out = console(stderr=True)
    columns = ("searching", BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
