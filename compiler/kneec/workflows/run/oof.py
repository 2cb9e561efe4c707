"""Checks that an out-of-fold (OOF) run cannot leak, and saves its tables where the catalog expects them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from kneec.base.errors import InputError, Problem
from kneec.base.writing import refuse_overwrite, write_file
from kneec.kaggle.progress import note
from kneec.oof.lock_records import provenance_of, read_split, record_new_tables
from kneec.spec.calculation import current_sha256
from kneec.spec.catalog import Catalog
from kneec.spec.provenance import Provenance
from kneec.spec.spec import Spec
from kneec.workflows.results.receipts import find_receipt
from kneec_runtime.plan import Family, Plan
from kneec_runtime.plan.layout import counts_file, oof_file
from kneec_runtime.plan.receipt import Receipt


def held_out_folds(spec: Spec, plan: Plan) -> dict[str, int]:
    """Returns the fold of each study that a member held out.

    Raises InputError if a family may have seen one.
    """
    catalog = spec.catalog
    if catalog.file.study_folds is None:
        help = "add `study_folds: folds.csv` to the catalog"
        raise InputError(
            Problem("an OOF run needs to know each study's fold", catalog.document.place(()), help)
        )
    folds = read_split(catalog, catalog.file.study_folds)
    provenance = provenance_of(catalog)
    if problems := [
        problem for family in plan.families for problem in _leaks(spec, family, folds, provenance)
    ]:
        raise InputError(*problems)
    held_out = {member.fold for member in plan.members}
    return {study: fold for study, fold in folds.items() if fold in held_out}


def _leaks(spec: Spec, family: Family, folds: Mapping[str, int], provenance: Provenance) -> Iterator[Problem]:
    """Yields each reason why a run of this family would not give a valid OOF table."""
    catalog, name = spec.catalog, family.name
    declared = catalog.declared[name]

    def problem(key: str, message: str, help: str) -> Problem:
        return Problem(message, catalog.document.place(declared.keys(key)), help)

    trained_on, study_folds = declared.entry.trained_on, catalog.file.study_folds
    if trained_on is None:
        help = f"if you trained it on your folds, add `trained_on: {study_folds}`"
        yield problem("trained_on", f"{name} has no `trained_on`, so it may have seen every study", help)
    elif leak := provenance.split_problem(name):
        yield leak
    if lacking := [member.name for member in family.members if member.fold not in set(folds.values())]:
        known = ", ".join(map(str, sorted(set(folds.values()))))
        message = (
            f"{', '.join(lacking)} did not hold out any of the folds in {study_folds}, which are {known}"
        )
        yield problem(
            "checkpoints",
            message,
            "put {fold}, which counts from 0, in the file name, or list each checkpoint as {file, fold}",
        )
    if name in spec.partial_families:
        message = f"{name}'s OOF table must come from all its members, but this spec runs only some"
        yield Problem(message, spec.document.place(("members", name)), "remove this line for an OOF run")
    if family.windows != catalog.families[name].windows:
        place = spec.document.place(("windows", name))
        message = f"{name}'s OOF table must be made at the catalog's {catalog.families[name].windows} windows"
        yield Problem(
            message,
            place,
            "remove this line; an OOF run stores a built-in head's predictions at every window count anyway",
        )


def check_oof_targets(spec: Spec, *, force: bool) -> None:
    """Checks that the spec's OOF tables can be written. Call it before the run, which may take hours."""
    catalog = spec.catalog
    writers: dict[Path, str] = {}
    provenance = provenance_of(catalog)
    for family in spec.family_names:
        if (oof := catalog.oof(family)) and (oof.logits or oof.columns not in (None, "{finding}")):
            message = (
                f"{family}'s OOF is written as probabilities, in columns that are named after the findings"
            )
            place = catalog.document.place(catalog.declared[family].keys("oof"))
            raise InputError(Problem(message, place, "remove `columns` and `logits` from its `oof`"))
        for path in map(catalog.locate, catalog.oof_files(family)):
            if path.suffix.lower() != ".csv":
                raise InputError(
                    f"{family}'s OOF is written as CSV, not as {path.name}",
                    help="give the family an `oof` path that ends in .csv",
                )
            if (first := writers.setdefault(path, family)) != family:
                raise InputError(
                    f"{first} and {family} would both write {path}",
                    help="give each family its own `oof` path",
                )
            if path.exists() and not force:
                raise refuse_overwrite(path, f"it is {family}'s OOF table")
            if counts_file(path).exists() and not force:
                from kneec.oof.bank.window_counts import check_replaceable  # It loads numpy.

                check_replaceable(counts_file(path))
        if problem := provenance.sharing_problem(family):
            raise InputError(problem)


def save_oof(spec: Spec, output_folder: Path, *, force: bool) -> dict[str, list[Path]]:
    """Copies a run's tables to each family's `oof`, and says where each family's table is now.

    A family is left out if one of its tables would have no rows, as after a rehearsal on a few studies.
    """
    check_oof_targets(spec, force=force)
    if partial := spec.partial_families:
        raise InputError(
            f"{spec.name} runs only some members of {', '.join(partial)}, so it saves no OOF table"
        )
    saved = {}
    receipt = find_receipt(output_folder)
    for family in spec.family_names:
        made = output_folder / oof_file(family)
        if receipt and _was_retrained(spec.catalog, family, receipt):
            note(
                f"Skipped family {family}: its weights changed after the run loaded them, so {made} is stale."
            )
            continue
        header, *rows = made.read_text(encoding="utf-8").splitlines(keepends=True)
        targets = {spec.catalog.locate(typed): fold for typed, fold in spec.catalog.oof_files(family).items()}
        rows_by_fold = {
            fold: [row for row in rows if fold is None or row.endswith(f",{fold}\n")]
            for fold in targets.values() or [None]
        }
        if empty := [fold for fold, found in rows_by_fold.items() if not found]:
            which = "that its members held out" if empty[0] is None else f"of fold {empty[0]}"
            note(f"Skipped family {family}: the run predicted no study {which}. Run more studies.")
            continue
        for path, fold in targets.items():
            write_file(path, header + "".join(rows_by_fold[fold]))
        if counts_file(made).is_file():
            _save_counts(family, counts_file(made), len(rows), targets)
        saved[family] = list(targets) or [made]
    record_new_tables(spec.catalog, saved)
    return saved


def _was_retrained(catalog: Catalog, name: str, receipt: Receipt) -> bool:
    """Whether one of the family's files is no longer the one that the run loaded."""
    family, loaded = catalog.families[name], {member.name: member.hashes for member in receipt.members}
    return any(
        current_sha256(catalog, part) not in (None, *loaded[member.name].values())
        for member in family.members
        if member.name in loaded and not receipt.stand_ins
        for part in family.parts(member)
    )


def _save_counts(family: str, made: Path, studies: int, tables: Mapping[Path, int | None]) -> None:
    """Saves the predictions at every window count beside each of the family's tables."""
    from kneec.oof.bank.window_counts import open_counts, save_counts  # It loads numpy.

    counts = open_counts(made, str(made))
    if lacking := studies - len(counts.studies):
        note(
            f"Skipped the window counts of {family}: {lacking:,} of its studies lack them, as those do that "
            "were resumed from a run without counts. Run it again with --force to get them."
        )
        return
    for table, fold in tables.items():
        save_counts(counts, counts_file(table), fold)
