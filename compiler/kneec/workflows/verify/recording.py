"""Decides which members a comparison has verified, and saves them in the record of passes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kneec.base.files import DISK
from kneec.base.portable import command_line
from kneec.oof.lock_records import provenance_of
from kneec.spec.calculation import calculation, current_sha256
from kneec.spec.catalog import Catalog
from kneec.spec.verified import VerificationPass, read_passes, record_path, update_passes
from kneec.workflows.verify.comparison import (
    MAX_ERROR_SHARE,
    MIN_SPREAD,
    PredictionComparison,
    Verdict,
    root_mean_square,
    variation,
)
from kneec.workflows.verify.running import KernelOutput
from kneec.workflows.verify.targets import VerificationTarget


class PassRecorder:
    """Records the results of `kneec verify`.

    Create it before the run, as it notes the weights and settings used.
    """

    def __init__(self, catalog: Catalog, targets: Sequence[VerificationTarget], *, as_locked: bool) -> None:
        """Pass `as_locked` for a run on Kaggle, which uses the locked weights and not the local files."""
        read_passes(catalog)  # A record that cannot be read must stop the command before the run.
        self._catalog = catalog
        self._calculations = {
            member.name: calculation(catalog, family, [member], as_locked=as_locked)
            for target in targets
            for family in target.families
            for member in family.members
            if all(current_sha256(catalog, part) for part in family.parts(member))
        }

    def record(
        self,
        verdicts: Mapping[VerificationTarget, Verdict],
        comparisons: Mapping[VerificationTarget, PredictionComparison],
        output: KernelOutput,
    ) -> list[str]:
        """Saves the new passes, removes those that failed, and returns notes for the user."""
        passed, failed, notes = [], [], []
        for target, comparison in comparisons.items():
            members = [member.name for family in target.families for member in family.members]
            if verdicts[target] == "mismatch":
                failed += self._entries(target, comparison, members)
            elif verdicts[target] == "pass":
                proved = _proved_members(target, comparison, output)
                passed += self._entries(target, comparison, proved)
                if unproved := [name for name in members if name not in proved]:
                    reason = (
                        "they count too little in it" if target.blend else "none of their studies was run"
                    )
                    notes.append(f"{target.table.label} does not verify {', '.join(unproved)}: {reason}")
                if unknown := [name for name in proved if name not in self._calculations]:
                    notes.append(f"the pass of {', '.join(unknown)} is not recorded; run `kneec lock` first")
                notes += self._stale_table(target)
        if update_passes(self._catalog, passed, failed):
            notes.append(f"updated {DISK.label(record_path(self._catalog))}; commit it")
        return notes

    def _entries(
        self, target: VerificationTarget, comparison: PredictionComparison, members: Sequence[str]
    ) -> list[VerificationPass]:
        return [
            VerificationPass(
                member=name,
                table=target.file,
                studies=sum(name in own for own in comparison.members),
                largest_difference=round(comparison.largest_difference, 6),
                tolerance=round(comparison.tolerance, 6),
                calculation=self._calculations[name],
            )
            for name in members
            if name in self._calculations
        ]

    def _stale_table(self, target: VerificationTarget) -> Iterator[str]:
        """Yields a note if a matching table is marked stale.

        A few studies are too few to accept it automatically.
        """
        catalog, name = self._catalog, target.name
        if name not in catalog.declared or not (oof := catalog.oof(name)) or oof.file != target.file:
            return
        provenance = provenance_of(catalog)
        tables = {
            typed: path for typed in catalog.oof_files(name) if (path := catalog.locate(typed)).is_file()
        }
        if any(provenance.table_problem(name, typed, path.read_bytes()) for typed, path in tables.items()):
            accept = command_line("kneec", "lock", "--accept-oof", name, DISK.label(catalog.path))
            yield f"{name} matches a table that the lock calls stale; to score it again, run `{accept}`"


def _proved_members(
    target: VerificationTarget, comparison: PredictionComparison, output: KernelOutput
) -> list[str]:
    """Returns the members that a passed comparison verifies.

    In a blend, those with too little weight are left out.
    """
    compared = list(dict.fromkeys(name for own in comparison.members for name in own))
    if target.blend is None:
        return compared
    shares, findings = target.blend.member_shares(), target.blend.competition.findings
    error = root_mean_square(comparison.differences)
    proved = []
    for name, values in zip(compared, output.of(compared, comparison.studies), strict=True):
        weights = np.array([shares[finding].get(name, 0) for finding in findings])
        own, weights = values[:, weights > 0], weights[weights > 0]
        if variation(own) >= MIN_SPREAD and error <= MAX_ERROR_SHARE * variation(own * weights):
            proved.append(name)
    return proved
