"""Computes each family's standalone score and planned minutes at the window counts that `select` tries."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from kneec.base.errors import InputError
from kneec.oof.bank.bank import Bank
from kneec.oof.bank.store import TableStore
from kneec.oof.bank.tables import PredictionTable
from kneec.oof.scoring.auc import primary_score
from kneec.oof.selection.budget import Prices
from kneec.oof.selection.variants import tried_counts


@dataclass(frozen=True)
class WindowCurve:
    """One family's score and minutes at each of its window counts."""

    name: str
    counts: list[int]
    """The window counts. There is only the catalog's, unless an OOF run has stored the others."""
    own: int
    """The index of the catalog's count in `counts`."""
    minutes: list[float]
    """At each count, the planned minutes of a submission that runs only this family."""
    scores: list[float]


def window_curves(store: TableStore, tables: Mapping[str, PredictionTable], bank: Bank) -> list[WindowCurve]:
    """Returns the curve of each family that can be priced, in order of name."""
    curves = []
    for name in tables.keys() & store.catalog.families.keys():
        with suppress(InputError):
            curves.append(_curve(store, tables[name], bank))
    return sorted(curves, key=lambda curve: curve.name)


def _curve(store: TableStore, table: PredictionTable, bank: Bank) -> WindowCurve:
    name, own = table.name, store.catalog.families[table.name].windows
    counts, values = [own], [bank.values(table)]
    if stored := store.window_counts(name):
        counts = tried_counts(store.catalog, name, stored.counts)
        values = list(stored.values(counts).take(bank.rows[table], axis=1))
    prices = Prices(store.catalog, [name] * len(counts), counts)
    minutes = [prices.exact(frozenset([place])).total for place in range(len(counts))]
    scores = [primary_score(each, bank.primary_labels) for each in values]
    return WindowCurve(name, counts, counts.index(own), minutes, scores)
