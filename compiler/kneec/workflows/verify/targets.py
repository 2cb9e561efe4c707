"""Reads the tables to verify, and says which members should reproduce each of their rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kneec.base.errors import InputError, suggest
from kneec.base.files import DISK
from kneec.base.portable import relative_path
from kneec.oof.bank.store import TableStore
from kneec.oof.bank.tables import MissingTableError, PredictionTable
from kneec.spec.catalog import Catalog
from kneec.spec.spec import Spec
from kneec.spec.table_schema import OofEntry
from kneec.workflows.verify.catalog_lines import oof_line
from kneec.workflows.verify.causes import MismatchCause, renumbering_text
from kneec_runtime.blend import Scores, reducer
from kneec_runtime.plan import ROOT, Blend, Family, Plan, Term
from kneec_runtime.tables.cells import NO_FOLD

SUBMISSION = "submission"


@dataclass(frozen=True, eq=False)
class VerificationTarget:
    """A table of predictions to verify, with the members that should reproduce it."""

    name: str
    """The name of a family or a member, or `SUBMISSION`."""
    table: PredictionTable
    file: str
    """The table's path, relative to the catalog."""
    families: tuple[Family, ...]
    members_of: Mapping[str, tuple[str, ...]]
    """For each study that can be compared, the members that predict it."""
    folds: Mapping[str, int]
    """Each study's fold, where the table is one of held-out predictions and the fold is known."""
    blend: Plan | None = None
    """The plan whose submission the table holds. If it is None, the table holds the mean of `members_of`."""
    takes_closest: bool = False
    """True if the folds are unknown, so that each study is compared with the member that comes closest."""
    causes: tuple[MismatchCause, ...] = ()
    """The faults that were found in the table before anything was run."""

    @cached_property
    def rows(self) -> dict[str, int]:
        return {study: row for row, study in enumerate(self.table.studies)}

    @cached_property
    def findings(self) -> list[int]:
        """The indices of the findings that the table has. A specialist's table has only some."""
        return np.flatnonzero(self.table.covers).tolist()

    @cached_property
    def values_by_fold(self) -> dict[int, Scores]:
        folds = np.array([self.folds.get(study, NO_FOLD) for study in self.table.studies])
        return {fold: self.table.values[folds == fold][:, self.findings] for fold in set(folds.tolist())}

    @property
    def blends_ranks(self) -> bool:
        """Whether a study's score depends on the other studies of the run."""
        return any("rank" in (b.reducer, b.fold_reducer) for b in (self.blend.blends if self.blend else ()))

    @cached_property
    def has_ranks_by_fold(self) -> bool:
        return all(map(_are_ranks, self.values_by_fold.values()))

    @cached_property
    def is_compared_by_order(self) -> bool:
        """Whether only the order of the studies can be compared, because the table holds ranks."""
        whole = self.table.values[:, self.findings]
        return not self.blends_ranks and (
            self.table.holds_ranks or self.has_ranks_by_fold or _are_ranks(whole)
        )


def _are_ranks(values: Scores) -> bool:
    """Whether each finding's values are evenly spaced from 0 to 1, however short the table is."""
    count = len(values)
    percentiles = reducer("rank").transform(values)
    forms = (percentiles, percentiles - 1 / count, (percentiles * count - 1) / max(count - 1, 1))
    return count > 1 and any(np.allclose(values, form, rtol=0, atol=1e-3) for form in forms)


def oof_targets(
    store: TableStore, spec: Spec, names: Sequence[str] = ()
) -> tuple[list[VerificationTarget], dict[str, str]]:
    """Returns a target for each family's OOF table, and the reason for each family that is skipped."""
    families = {family.name: family for family in spec.plan().families}
    targets, skipped = [], {}
    for name in dict.fromkeys(names or families):
        if name not in families:
            raise InputError(f"the spec has no family {name!r}", help=suggest(name, families))
        try:
            targets.append(_oof_target(store, families[name]))
        except MissingTableError as error:
            skipped[name] = error.problems[0].message
    if not targets or (names and skipped):
        reasons = "\n".join(f"{name} cannot be verified: {reason}" for name, reason in skipped.items())
        raise InputError(
            reasons, help="name your script's predictions, as the family's `oof` or with --against"
        )
    return targets, skipped


def _oof_target(store: TableStore, family: Family) -> VerificationTarget:
    """Returns the target for a family's OOF table.

    Raises MissingTableError if there is nothing to compare.
    """
    catalog, name = store.catalog, family.name
    if not (entry := catalog.oof(name)):
        raise MissingTableError("it has no `oof` table")
    files = {catalog.locate(typed): fold for typed, fold in catalog.oof_files(name).items()}
    table, read_as = _read(store, name, DISK.label(catalog.locate(entry.file)), entry, files)
    # The table stands for the catalog's window count, whatever the spec asks for.
    family = family.model_copy(update={"windows": catalog.families[name].windows})
    target = _held_out_target(store, family, table, entry.file)
    if read_as != entry:
        holds, declared = ("logits", "probabilities") if read_as.logits else ("probabilities", "logits")
        text = f"{table.label} holds {holds}, but the catalog has it read as {declared}."
        return replace(
            target, causes=(MismatchCause("logits", text, catalog_line=oof_line(read_as)), *target.causes)
        )
    return target


def table_target(
    store: TableStore, spec: Spec, path: Path, subject: str, columns: str | None
) -> VerificationTarget:
    """Describes a table of the user's own predictions that `verify` will compare with.

    The table is for one member, one family or the whole submission.
    """
    plan = spec.plan()
    family = next((f for f in plan.families if subject in (f.name, *(m.name for m in f.members))), None)
    if not family and subject != SUBMISSION:
        choices = [SUBMISSION, *(f.name for f in plan.families), *(member.name for member in plan.members)]
        raise InputError(f"the spec has no family or member {subject!r}", help=suggest(subject, choices))
    entry = OofEntry(file=str(path), columns=columns)
    table, _ = _read(store, family.name if family else subject, DISK.label(path), entry, {path: None})
    file = relative_path(path, store.catalog.path.parent)
    if family and family.name == subject and (table.folds != NO_FOLD).any():
        return _held_out_target(store, family, table, file)
    if family:
        members = tuple(member for member in family.members if subject in (family.name, member.name))
        alone = family.model_copy(update={"members": members})
        plan = with_families(store.catalog, plan, [alone], _member_reducer(plan, family))
    else:
        spec.require_coverage()
    everyone = tuple(member.name for member in plan.members)
    return VerificationTarget(
        subject, table, file, plan.families, dict.fromkeys(table.studies, everyone), {}, blend=plan
    )


def with_families(catalog: Catalog, plan: Plan, families: Sequence[Family], reducer: str = "prob") -> Plan:
    """Returns the plan with only these families, blended with equal weights."""
    covers = np.array([np.isin(plan.competition.findings, plan.findings_of(family)) for family in families])
    weights = (covers / covers.sum(axis=0).clip(min=1)).tolist()
    terms = tuple(Term(source=f.name, weights=own) for f, own in zip(families, weights, strict=True))
    parts = {
        "families": tuple(families),
        "groups": tuple(group for group in plan.groups if any(f.group == group.name for f in families)),
        "blends": (Blend(name=ROOT, reducer=reducer, fold_reducer=None, terms=terms),),
    }
    return catalog.user_code.attach(plan.model_copy(update=parts))


def _member_reducer(plan: Plan, family: Family) -> str:
    """Returns `logit` or `prob`, for how the spec averages the family's members.

    A `rank` reducer gives `prob`, because a script saves a family's predictions before it ranks them.
    """
    blend = next(blend for blend in plan.blends if any(term.source == family.name for term in blend.terms))
    return "logit" if (blend.fold_reducer or blend.reducer) == "logit" else "prob"


def _read(
    store: TableStore, name: str, label: str, entry: OofEntry, files: Mapping[Path, int | None]
) -> tuple[PredictionTable, OofEntry]:
    """Reads a table, trying both probabilities and logits. Returns it with the `oof` entry that worked."""
    try:
        return store.unchecked_predictions(name, label, entry, files), entry
    except InputError:
        other = entry.model_copy(update={"logits": not entry.logits})
        with suppress(InputError):
            table = store.unchecked_predictions(name, label, other, files)
            if np.nanmin(table.values) < 0.5:  # Percentages are no logits, and have no negative value.
                return table, other
        raise


def _held_out_target(
    store: TableStore, family: Family, table: PredictionTable, file: str
) -> VerificationTarget:
    stated = {s: fold for s, fold in zip(table.studies, table.folds.tolist(), strict=True) if fold != NO_FOLD}
    study_folds = store.folds or {}
    causes = _renumbered(stated, study_folds)
    declared = {study: study_folds[study] for study in table.studies if study in study_folds}
    folds = declared if causes else declared | stated
    target = VerificationTarget(family.name, table, file, (family,), {}, folds, causes=causes)
    if not folds or any(member.fold is None for member in family.members):
        if len(family.members) > 1 and target.is_compared_by_order:
            raise MissingTableError(f"{table.label} holds ranks, and nothing says which member made each row")
        everyone = tuple(member.name for member in family.members)
        return replace(target, members_of=dict.fromkeys(table.studies, everyone), takes_closest=True)
    by_fold = {fold: tuple(m.name for m in family.members if m.fold == fold) for fold in set(folds.values())}
    if not any(by_fold.values()):
        raise MissingTableError(f"{table.label} has no study of a fold that its members held out")
    return replace(
        target, members_of={study: by_fold[fold] for study, fold in folds.items() if by_fold[fold]}
    )


def _renumbered(stated: Mapping[str, int], study_folds: Mapping[str, int]) -> tuple[MismatchCause, ...]:
    """Returns a cause if the table has the catalog's split with its folds numbered differently."""
    pairs = {(study_folds[study], fold) for study, fold in stated.items() if study in study_folds}
    numbers = dict(sorted(pairs))
    if len(pairs) > min(len(numbers), len(set(numbers.values()))) or all(a == b for a, b in pairs):
        return ()
    text = f"The table has the folds of `study_folds`, but {renumbering_text(numbers)}."
    return (MismatchCause("folds", text, "Give the table the fold numbers of `study_folds`."),)
