"""Tells complete families from first-fold experiments, which would shrink the bank for all the others."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median_high

from kneec.base.errors import InputError, Problem
from kneec.oof.bank.bank import known_folds
from kneec.oof.bank.store import Store
from kneec.oof.bank.tables import MissingTableError, Predictions

_ENOUGH = 0.8
"""Of a fold's studies. Complete tables differ by a few rows."""


def complete_tables(store: Store, families: Iterable[str]) -> tuple[dict[str, Predictions], dict[str, str]]:
    """The tables that cover every fold, and why each other family has none. A wrong table is an error."""
    tables, left_out = {}, {}
    problems: list[Problem] = []
    for name in families:
        try:
            tables[name] = store.predictions(name)
        except MissingTableError as error:
            left_out[name] = error.problems[0].message if store.catalog.oof_files(name) else "it has no OOF"
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    left_out |= _partial(tables, known_folds(tables.values(), store.folds))
    return {name: table for name, table in tables.items() if name not in left_out}, left_out


def shortfall(tables: Iterable[Predictions], complete: Iterable[Predictions]) -> str | None:
    """Says so if these tables would take much from the studies that the complete ones share."""
    shared = set.intersection(*(set(table.studies) for table in complete))
    left = len(shared.intersection(*(table.studies for table in tables)))
    return f"covers only {left:,} of the {len(shared):,} studies" if left < _ENOUGH * len(shared) else None


def _partial(tables: Mapping[str, Predictions], folds: Mapping[str, int]) -> dict[str, str]:
    counts = {name: Counter(map(folds.get, table.studies)) for name, table in tables.items()}
    numbers: list[int | None] = [*sorted(set(folds.values()))]
    usual = {
        fold: median_high(having)
        for fold in numbers or [None]
        if (having := [count[fold] for count in counts.values() if count[fold]])
    }
    partial = {}
    for name, count in counts.items():
        short = [fold for fold, studies in usual.items() if count[fold] < _ENOUGH * studies]
        if short and len(short) < len(usual):
            partial[name] = f"it covers only some folds, not {', '.join(map(str, short))}"
        elif short:
            partial[name] = f"it covers only {count.total():,} of about {sum(usual.values()):,} studies"
    return partial
