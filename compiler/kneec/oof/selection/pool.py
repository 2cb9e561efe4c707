"""Collects the families that a selection may choose from, and aligns their OOF tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kneec.base.errors import InputError, suggest
from kneec.ledger import Ledger
from kneec.oof.bank.bank import Bank
from kneec.oof.bank.coverage import as_reason, complete_tables, coverage_problem
from kneec.oof.bank.tables import PredictionTable
from kneec.oof.bank.window_counts import WindowCounts
from kneec.oof.scoring.ensembles import Ensemble, scale_problem
from kneec.oof.scoring.submitted import submitted_spec
from kneec.oof.scoring.targets import EnsembleResolver
from kneec.oof.selection.budget import FamilySet, spec_of
from kneec.oof.selection.rules import MAX_FAMILIES, TRIED, SelectionRules
from kneec.oof.selection.variants import Variant, list_variants
from kneec.render.buildable import check_build
from kneec.spec.catalog import Catalog
from kneec_runtime.blend import Scores
from kneec_runtime.tables.cells import NO_FOLD


@dataclass(frozen=True)
class CandidatePool:
    """The families that a selection may choose from, with their OOF tables on the studies that they share."""

    catalog: Catalog
    tables: Mapping[str, PredictionTable]
    """Each family's table at its catalog window count, in order of name as in a plan."""
    bank: Bank
    left_out: Mapping[str, str]
    """The reason why each other family of the catalog cannot be chosen."""
    baseline: Ensemble | None
    variants: Sequence[Variant]
    """Each (family, window count) that can be chosen. The search refers to them by index in this list."""
    window_counts: Mapping[str, WindowCounts]
    """The predictions at every window count, for the families whose windows are tuned."""

    @cached_property
    def own_variants(self) -> FamilySet:
        """The variants that have their family's catalog window count. They come first in `variants`."""
        return frozenset(range(len(self.tables)))

    @cached_property
    def places(self) -> dict[str, dict[int, int]]:
        """The index of each variant, by family and then by window count."""
        places: dict[str, dict[int, int]] = {}
        for place, (name, windows) in enumerate(self.variants):
            places.setdefault(name, {})[windows] = place
        return places

    @cached_property
    def covers(self) -> NDArray[np.bool_]:
        """[finding, variant]: whether the variant predicts the finding."""
        return np.array([self.tables[name].covers for name, _ in self.variants]).T

    def named(self, names: Collection[str], among: FamilySet) -> FamilySet:
        """Returns the variants in `among` that belong to the named families."""
        return frozenset(variant for variant in among if self.variants[variant].name in names)

    def values(self, name: str, counts: Sequence[int]) -> list[Scores]:
        """Returns a family's [study, finding] predictions on the bank's studies, at each window count."""
        table = self.tables[name]
        if list(counts) == [self.catalog.families[name].windows]:
            return [self.bank.values(table)]
        return list(self.window_counts[name].values(counts).take(self.bank.rows[table], axis=1))


def build_pool(
    targets: EnsembleResolver, rules: SelectionRules, baseline: str | None = None
) -> CandidatePool:
    """Builds the pool of eligible families. Raises InputError if it is empty or lacks a required family."""
    catalog = targets.store.catalog
    for name in (*rules.require, *rules.exclude):
        if name not in catalog.declared:
            raise InputError(f"unknown family {name!r}", help=suggest(name, catalog.declared))
    left_out = dict(_ineligible_families(catalog, rules, _allowed_groups(targets, rules.inputs)))
    candidates = sorted(catalog.declared.keys() - left_out.keys())
    if len(candidates) > MAX_FAMILIES:
        raise InputError(f"{len(candidates):,} families are more than the limit of {MAX_FAMILIES}")
    tables, incomplete = complete_tables(targets.store, candidates)
    for name, table in list(tables.items()):
        if problem := scale_problem(table, rules.reducer):
            incomplete[name] = as_reason(problem)
            del tables[name]
    left_out = dict(sorted((left_out | incomplete).items()))
    if lacking := [f"{name} is required, but {left_out[name]}" for name in rules.require if name in left_out]:
        raise InputError(*lacking)
    if not tables:
        reasons = "".join(f"\n{name}: {reason}" for name, reason in list(left_out.items())[:10])
        help = "a family needs an `oof` table, and must pass `kneec build`"
        raise InputError(f"no family can be chosen{reasons}", help=help)
    other = targets.resolve(baseline) if baseline else None
    if other and (lack := coverage_problem(other.tables.values(), tables.values())):
        raise InputError(
            f"the baseline {other.name} {lack}", help="choose one whose families cover every fold"
        )
    bank = targets.store.bank([*tables.values(), *(other.tables.values() if other else ())], rules.references)
    if len(bank.fold_numbers) < 2:
        raise InputError(
            f"cross-fitting needs two folds or more, and the shared studies have {len(bank.fold_numbers)}",
            help="give the catalog `study_folds`, or the tables a `fold` column on which they agree",
        )
    if unfolded := int((bank.folds == NO_FOLD).sum()):
        targets.store.notes.append(
            f"{unfolded:,} studies have no fold: they help to choose, but are never held out"
        )
    counts = _window_counts(targets, tables) if rules.tune_windows else {}
    variants = list_variants(catalog, list(tables), {name: each.counts for name, each in counts.items()})
    return CandidatePool(catalog, tables, bank, left_out, other, variants, counts)


def _window_counts(targets: EnsembleResolver, names: Collection[str]) -> dict[str, WindowCounts]:
    """Returns the stored window counts of the families that have them, and adds a note about the others."""
    store = targets.store
    counts = {name: found for name in names if (found := store.window_counts(name))}
    if not counts:
        raise InputError(
            "--tune-windows needs OOF predictions at every window count, which no family here has",
            *store.ignored_counts,
            help="`kneec run SPEC --data DIR --oof` stores them for each family with a built-in window head",
        )
    if fixed := [name for name in names if name not in counts]:
        store.notes.append(
            f"no OOF at other window counts is stored for {', '.join(fixed)}, which are not tuned"
        )
    return counts


def _ineligible_families(
    catalog: Catalog, rules: SelectionRules, groups: set[str]
) -> Iterator[tuple[str, str]]:
    """Yields each family that can be ruled out without reading its table, with the reason."""
    for name in catalog.declared:
        if name in rules.exclude:
            yield name, "--exclude names it"
        elif not catalog.oof_files(name):
            yield name, "there is no `oof` table"
        elif name not in catalog.families:
            yield name, "it has only OOF predictions, so it cannot be built"
        elif catalog.families[name].group not in groups:
            yield name, "its input is not among --inputs"
        elif refusals := check_build(spec_of(catalog, [name])).refusals:
            yield name, f"it cannot be built: {refusals[0].message}"


def _allowed_groups(targets: EnsembleResolver, inputs: Sequence[str]) -> set[str]:
    catalog = targets.store.catalog
    typed, groups = catalog.file.inputs, set() if inputs else set(catalog.groups)
    for name in inputs:
        if name in typed:
            groups |= {group for group in catalog.groups if typed[group] == typed[name]}
        elif name == TRIED:
            groups |= _tried_groups(targets)
        else:
            raise InputError(f"unknown input {name!r}", help=suggest(name, [*typed, TRIED]))
    return groups


def _tried_groups(targets: EnsembleResolver) -> set[str]:
    catalog = targets.store.catalog
    ledger, tried = Ledger(catalog.path), set()
    for entry in ledger.entries():
        if entry.outcome == "scored":
            with ExitStack() as closing, suppress(InputError):
                plan = submitted_spec(entry, ledger, targets, closing).partial_plan()
                tried |= {group.input for group in plan.groups}
    if not (groups := {name for name, group in catalog.groups.items() if group.input in tried}):
        message = f"{ledger.path} shows no scored run of any of the catalog's inputs"
        raise InputError(message, help="name the inputs instead, as in --inputs stack64,slots12")
    return groups
