"""Gathers the data for the report. Where the project has none for a section, the reason is kept instead."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from kneec.base.errors import InputError, KneecError
from kneec.cost.basis import describe_basis
from kneec.cost.estimate import Cost
from kneec.ledger import Ledger, LedgerEntry
from kneec.oof.bank.bank import Bank, known_folds
from kneec.oof.bank.coverage import complete_tables, coverage_problem
from kneec.oof.bank.tables import MissingTableError, PredictionTable
from kneec.oof.scoring.ensembles import Ensemble
from kneec.oof.scoring.measures import Basis, Score, basis_of, measure
from kneec.oof.scoring.plausibility import implausible_tables
from kneec.oof.scoring.submitted import submitted_spec
from kneec.oof.scoring.targets import EnsembleResolver
from kneec.render.buildable import check_build
from kneec.report.correlations import Correlations, correlations
from kneec.report.window_curves import WindowCurve, window_curves
from kneec.spec.spec import Spec
from kneec.spec.spec_files import specs_in
from kneec_runtime.plan import family_shares


@dataclass
class ReportRow:
    """An ensemble in one of the report's tables, with its OOF score if it has one."""

    name: str
    ensemble: Ensemble | None = None
    score: Score | None = None
    remarks: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class SpecRow(ReportRow):
    """A spec in the report, with its cost and each family's weight in each finding."""

    shares: dict[str, tuple[float, ...]]
    cost: Cost | None = None

    @property
    def cost_basis(self) -> str:
        return describe_basis(self.cost.basis_shares()) if self.cost else ""

    @property
    def varies_by_finding(self) -> bool:
        return any(len(set(shares)) > 1 for shares in self.shares.values())


@dataclass(kw_only=True)
class LedgerRow(ReportRow):
    """A past submission in the report."""

    entry: LedgerEntry

    @property
    def leaderboard(self) -> float | None:
        return self.entry.public_score


@dataclass(frozen=True)
class ReportContents:
    """All the data that the report shows, apart from the sweep."""

    specs: list[SpecRow]
    ledger: list[LedgerRow]
    basis: Basis | None
    correlations: Correlations | None
    no_bank: str | None
    notes: list[str]
    curves: Sequence[WindowCurve] = ()


def gather_contents(
    targets: EnsembleResolver, paths: Sequence[Path], references: Sequence[str]
) -> ReportContents:
    """Gathers the report's data for the specs at `paths`, by default every spec in the catalog's folder."""
    notes: list[str] = []
    specs = [targets.load(path) for path in paths] or _specs_beside(targets, notes)
    rows, ledger = [_spec_row(spec, targets) for spec in specs], _ledger_rows(targets)
    tables, left_out = complete_tables(targets.store, sorted(targets.store.catalog.declared))
    notes += [
        f"{name} is left out: {why}"
        for name, why in left_out.items()
        if targets.store.catalog.oof_files(name)
    ]
    try:
        bank = _scored([*rows, *ledger], tables, targets, references)
    except MissingTableError as error:
        return ReportContents(rows, ledger, None, None, _reason(error), notes)
    alike = correlations(tables, bank)
    notes += implausible_tables(tables, bank)
    if specialists := [name for name, table in tables.items() if not table.covers.all()]:
        notes.append(
            f"these specialists are scored and compared on their own findings: {', '.join(specialists)}"
        )
    return ReportContents(
        rows, ledger, basis_of(bank), alike, None, notes, window_curves(targets.store, tables, bank)
    )


def _reason(error: KneecError) -> str:
    first, *others = error.problems
    return first.message.partition(". These ")[0] + (f" (and {len(others)} more)" if others else "")


def _specs_beside(targets: EnsembleResolver, notes: list[str]) -> list[Spec]:
    catalog, specs = targets.store.catalog.path, []
    for path in specs_in(catalog.parent):
        try:
            specs.append(targets.load(path))
        except InputError as error:
            notes.append(f"{path.name} is left out: {_reason(error)}")
    return [spec for spec in specs if spec.catalog.path.samefile(catalog)]


def _spec_row(spec: Spec, targets: EnsembleResolver) -> SpecRow:
    check = check_build(spec)
    row = SpecRow(spec.name, shares=family_shares(spec.blends), cost=check.cost, remarks=check.plan.warnings)
    if check.problems:
        row.remarks.append(_reason(KneecError(*check.problems)))
    try:
        row.ensemble = targets.of_spec(spec)
    except InputError as error:
        row.remarks.append(_reason(error))
    return row


def _ledger_rows(targets: EnsembleResolver) -> list[LedgerRow]:
    """Returns a row for each submission that has a result.

    An entry added by hand may name a single family.
    """
    catalog = targets.store.catalog
    ledger, rows = Ledger(catalog.path), []
    for entry in ledger.entries():
        if entry.task == "submit" and entry.outcome in ("scored", "timeout", "error"):
            rows.append(row := LedgerRow(entry.label, entry=entry, remarks=["trial"] * entry.trial))
            try:
                with ExitStack() as closing:
                    if entry.spec is None and entry.name in catalog.declared:
                        row.ensemble = targets.resolve(entry.name)
                    else:
                        row.ensemble = targets.of_spec(submitted_spec(entry, ledger, targets, closing))
            except InputError as error:
                row.remarks.append(_reason(error))
    return rows


def _scored(
    rows: Sequence[ReportRow],
    tables: dict[str, PredictionTable],
    targets: EnsembleResolver,
    references: Sequence[str],
) -> Bank:
    """Scores the rows on one bank, which it returns.

    A row that would shrink the bank much gets a remark instead.
    """
    if not tables:
        raise MissingTableError("no family has an OOF table that covers every fold")
    ensembles = [(row, row.ensemble) for row in rows if row.ensemble]
    complete = []
    for row, ensemble in ensembles:
        try:
            known_folds(ensemble.tables.values(), targets.store.folds)
        except InputError as error:
            row.remarks.append(_reason(error))
            continue
        if lack := coverage_problem(ensemble.tables.values(), tables.values()):
            row.remarks.append(f"its OOF table {lack}")
        else:
            complete.append((row, ensemble))
    used = [*tables.values(), *(table for _, ensemble in complete for table in ensemble.tables.values())]
    bank = targets.store.with_all_references(targets.store.bank(used, references))
    basis_of(bank)
    for row, ensemble in complete:
        row.score = measure(ensemble.scores(bank), bank)
        row.remarks += ["fitted on these studies, so optimistic"] * ensemble.was_selected_here()
        row.remarks += [f"scored without {setting}" for setting in ensemble.unmeasured]
        if own := ensemble.own_findings(bank.findings):
            row.remarks.append(f"scored on {', '.join(own)} alone")
    return bank
