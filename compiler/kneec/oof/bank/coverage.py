"""Finds the OOF tables that cover too few studies, since aligning on them would shrink the bank for all."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from statistics import median_high

from kneec.base.errors import InputError, Problem
from kneec.oof.bank.bank import known_folds
from kneec.oof.bank.store import TableStore
from kneec.oof.bank.tables import PredictionTable

_MIN_COVERAGE = 0.8
"""The share of a fold's usual studies that a complete table must have."""


def complete_tables(
    store: TableStore, families: Iterable[str]
) -> tuple[dict[str, PredictionTable], dict[str, str]]:
    """Returns the readable OOF tables that cover every fold, and why each other table is left out."""
    study_folds, tables, left_out = store.folds, {}, {}
    for name in families:
        try:
            table = store.predictions(name)
            known_folds([table], study_folds)
            if first := store.first_names.get(name):
                raise InputError(f"it is the same model as {first}")
            tables[name] = table
        except InputError as error:
            left_out[name] = as_reason(error.problems[0])
    left_out |= _partial(tables, study_folds or known_folds(tables.values(), None))
    left_out |= _of_other_studies({name: table for name, table in tables.items() if name not in left_out})
    return {name: table for name, table in tables.items() if name not in left_out}, left_out


def as_reason(problem: Problem) -> str:
    """Formats a problem and its help on one line, to say why a family is left out."""
    return f"{problem.message} ({problem.help})" if problem.help else problem.message


def coverage_problem(tables: Iterable[PredictionTable], complete: Iterable[PredictionTable]) -> str | None:
    """Returns a message if these tables lack many of the studies that the `complete` ones share.

    Otherwise it returns None.
    """
    shared = set.intersection(*(set(table.studies) for table in complete))
    left = len(shared.intersection(*(table.studies for table in tables)))
    return (
        f"covers only {left:,} of the {len(shared):,} studies" if left < _MIN_COVERAGE * len(shared) else None
    )


def _partial(tables: Mapping[str, PredictionTable], folds: Mapping[str, int]) -> dict[str, str]:
    """Returns the reason for each table that lacks most of the studies of some fold."""
    counts = {name: Counter(map(folds.get, table.studies)) for name, table in tables.items()}
    numbers: list[int | None] = [*sorted(set(folds.values()))]
    usual = {
        # Rehearsals on a few studies say nothing of a fold's size, however many of them there are.
        fold: median_high(size for size in having if 4 * size >= max(having))
        for fold in numbers or [None]
        if (having := [count[fold] for count in counts.values() if count[fold]])
    }
    partial = {}
    for name, count in counts.items():
        short = [fold for fold, studies in usual.items() if count[fold] < _MIN_COVERAGE * studies]
        if short and len(short) < len(usual):
            partial[name] = f"it covers only some folds, not {', '.join(map(str, short))}"
        elif short:
            partial[name] = f"it covers only {count.total():,} of about {sum(usual.values()):,} studies"
    return partial


def _of_other_studies(tables: Mapping[str, PredictionTable]) -> dict[str, str]:
    """Returns the reason for each table that lacks many of the studies that most other tables have."""
    counts = Counter(chain.from_iterable(table.studies for table in tables.values()))
    usual = {study for study, count in counts.items() if 2 * count > len(tables)}
    held = {name: len(usual.intersection(table.studies)) for name, table in tables.items()}
    return {
        name: f"it has only {count:,} of the {len(usual):,} studies that most other tables have"
        for name, count in held.items()
        if count < _MIN_COVERAGE * len(usual)
    }
