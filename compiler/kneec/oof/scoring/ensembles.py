"""Defines Ensemble, the form in which a spec, a family or a file of predictions is scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

from kneec.base.errors import InputError, Problem
from kneec.oof.bank.bank import Bank
from kneec.oof.bank.fingerprint import matches_fingerprint
from kneec.oof.bank.store import TableStore
from kneec.oof.bank.tables import PredictionTable
from kneec.spec.blends import blend_of, normalised
from kneec.spec.spec import Spec
from kneec_runtime.blend import Scores, blend_held_out
from kneec_runtime.plan import Blend

RANK = "rank"


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A blend tree together with the OOF table of each family in it."""

    name: str
    blends: tuple[Blend, ...]
    tables: Mapping[str, PredictionTable]
    selected_on: str | None = None
    unmeasured: tuple[str, ...] = ()
    """The spec's settings whose effect the stored tables cannot show. The score ignores them."""

    @classmethod
    def of_spec(cls, spec: Spec, store: TableStore) -> Self:
        """Builds a spec's ensemble from its families' tables.

        Raises InputError with every table's problem.
        """
        tables: dict[str, PredictionTable] = {}
        problems: list[Problem] = []
        for family in spec.family_names:
            try:
                tables[family] = store.predictions(family)
            except InputError as error:
                problems += error.problems
        unmeasured_windows = {}
        for family, count in sorted(spec.file.windows.items()):
            counts = store.window_counts(family) if family in tables else None
            if counts and count in counts.counts:
                tables[family] = counts.at(count)
            elif family not in spec.catalog.families or count != spec.catalog.families[family].windows:
                unmeasured_windows[family] = count
        names: dict[str, str] = {}
        for family in tables:
            if (first := names.setdefault(store.first_names.get(family, family), family)) != family:
                message = f"{first} and {family} are the same model, which {spec.name} would count twice"
                problems.append(Problem(message, help="keep one; to count it more, use `weights`"))
        for blend in spec.blends:
            sources = (tables[term.source] for term in blend.terms if term.source in tables)
            problems += filter(None, (scale_problem(table, blend.reducer) for table in sources))
        if problems:
            raise InputError(*problems)
        unmeasured = tuple(_unmeasured(spec, unmeasured_windows))
        return cls(spec.name, spec.blends, tables, spec.file.selected_on, unmeasured)

    @classmethod
    def of_table(cls, table: PredictionTable) -> Self:
        """Builds an ensemble of just one table."""
        blend = blend_of([{table.name: 1.0} if covers else {} for covers in table.covers], "prob")
        return cls(table.name, (blend,), {table.name: table})

    def including(self, table: PredictionTable) -> "Ensemble":
        """Returns the ensemble with this table added at an average weight, unless it has that family."""
        if table.name in self.tables:
            return Ensemble(self.name, self.blends, {**self.tables, table.name: table})
        *inner, root = self.blends
        if problem := scale_problem(table, root.reducer):
            raise InputError(problem)
        columns = []
        for covers, *weights in zip(table.covers, *(term.weights for term in root.terms), strict=True):
            column = {term.source: w for term, w in zip(root.terms, weights, strict=True) if w}
            columns.append(normalised({**column, table.name: 1 / (len(column) or 1)}) if covers else column)
        return Ensemble(
            self.name, (*inner, blend_of(columns, root.reducer)), {**self.tables, table.name: table}
        )

    def own_findings(self, findings: Sequence[str]) -> tuple[str, ...]:
        """Returns the findings that the ensemble predicts, or an empty tuple if it predicts them all."""
        covers = self.blends[-1].covers
        return () if all(covers) else tuple(compress(findings, covers))

    def scores(self, bank: Bank) -> Scores:
        """Returns the blended predictions for the bank's studies, computed by the kernel's own code."""
        return blend_held_out(self.blends, _Aligned(self.tables, bank))

    def was_selected_here(self) -> bool:
        """Whether `kneec select` chose the ensemble on these studies, which makes its score optimistic."""
        return matches_fingerprint(self.selected_on, next(iter(self.tables.values())).studies)


@dataclass(frozen=True)
class _Aligned(Mapping[str, Scores]):
    """Each table's values on the bank's studies, copied one at a time as the blend asks for them."""

    tables: Mapping[str, PredictionTable]
    bank: Bank

    def __getitem__(self, name: str) -> Scores:
        return self.bank.values(self.tables[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)


def _unmeasured(spec: Spec, windows: Mapping[str, int]) -> Iterator[str]:
    for name, count in windows.items():
        yield f"`windows: {{{name}: {count}}}`"
    for name, numbers in spec.partial_families.items():
        yield f"`members: {{{name}: {numbers}}}`"
    for name in sorted({blend.fold_reducer for blend in spec.blends if blend.fold_reducer}):
        yield f"`fold_reducer: {name}`"


def scale_problem(table: PredictionTable, reducer: str) -> Problem | None:
    """Returns a problem if the table holds ranks but the reducer needs probabilities."""
    if reducer == RANK or not table.holds_ranks:
        return None
    return Problem(
        f"{table.label} holds ranks, but the {reducer} reducer will be given probabilities on Kaggle",
        help=f"use the {RANK} reducer, or save {table.name}'s probabilities",
    )
