"""Looks for the cause of a mismatch in the first run's own predictions.

A cause is named only if undoing it, or leaving out the studies that it concerns, makes the comparison pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kneec.spec.catalog import Catalog
from kneec.workflows.verify.catalog_lines import list_line
from kneec.workflows.verify.causes import MismatchCause
from kneec.workflows.verify.comparison import PredictionComparison, compare, variation
from kneec.workflows.verify.running import KernelOutput
from kneec.workflows.verify.targets import VerificationTarget
from kneec_runtime.blend import reducer
from kneec_runtime.plan import reducer_names

_MIN_MATCHING_STUDIES = 3
_MIN_STUDIES_ON_A_SIDE = 2


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Searches one failed comparison for its cause, without running the kernel again."""

    catalog: Catalog
    target: VerificationTarget
    output: KernelOutput
    tolerance: float
    """The tolerance as the user gave it, without the table's rounding."""
    comparison: PredictionComparison

    def cause(self) -> MismatchCause | None:
        """Returns a cause that fully explains the mismatch, or None if a second run is needed to find one."""
        searches = (self._findings, self._logits, self._other_blend, self._one_study, self._one_side)
        return next((cause for search in searches for cause in search()), None)

    def pattern(self) -> MismatchCause | None:
        """Returns what the differences have in common, as a hint for when no cause was found."""
        return next((cause for search in (self._one_member, self._same_order) for cause in search()), None)

    def _findings(self) -> Iterator[MismatchCause]:
        comparison, count = self.comparison, len(self.target.findings)
        # [shift, finding]: the error if each finding takes the kernel's column that many places further on.
        rolled = (np.roll(comparison.kernel, -shift, axis=1) for shift in range(count))
        errors = np.stack([replace(comparison, kernel=values).differences.sum(axis=0) for values in rolled])
        columns = ((errors.argmin(axis=0) + np.arange(count)) % count).tolist()
        if len(set(columns)) < count or not replace(comparison, kernel=comparison.kernel[:, columns]).passes:
            return
        names = [self.catalog.competition.findings[column] for column in self.target.findings]
        meant = {names[column]: name for name, column in zip(names, columns, strict=True)}
        moved = "; ".join(
            f"{ours} is the table's {theirs}" for ours, theirs in meant.items() if ours != theirs
        )
        text = f"The findings are permuted: the kernel's {moved}."
        if len(self.target.families) > 1:
            yield MismatchCause("findings", text, "Correct the table's header, or each family's `findings`.")
        else:
            declared = self.catalog.findings_of(self.target.families[0].name)
            help = "If the table's header is right, state the order of the model's outputs."
            yield MismatchCause(
                "findings", text, help, list_line("findings", [meant[name] for name in declared])
            )

    def _logits(self) -> Iterator[MismatchCause]:
        comparison, logit = self.comparison, reducer("logit")
        if comparison.by_order:
            return
        if replace(comparison, kernel=logit.transform(comparison.kernel)).passes:
            text = "The model returns probabilities, which the kernel takes for logits."
            yield MismatchCause("logits", text, "Return logits from the plug-in's `forward`.")
        if replace(comparison, kernel=logit.restore(comparison.kernel)).passes:
            text = (
                "The table holds the sigmoid of the kernel's probabilities: its script took them for logits."
            )
            yield MismatchCause("logits", text, "Write the table again, with one sigmoid fewer.")

    def _other_blend(self) -> Iterator[MismatchCause]:
        target, plan = self.target, self.target.blend
        if plan is None:
            return
        *inner, root = plan.blends
        for name in reducer_names():
            other = root.model_copy(update={"reducer": name, "fold_reducer": None})
            if self._passes(replace(target, blend=plan.model_copy(update={"blends": (*inner, other)}))):
                text = f"The table holds the {name} mean of the same members."
                yield MismatchCause(
                    "blend", text, f"To submit what the script wrote, set `reducer: {name}` in the spec."
                )
        for member in plan.members:
            alone = dict.fromkeys(target.members_of, (member.name,))
            if self._passes(replace(target, blend=None, members_of=alone)):
                text = f"The table holds the predictions of {member.name} alone."
                yield MismatchCause("blend", text, f"Compare it with `--as {member.name}`.")
        if len(target.families) == 1 and self._passes(replace(target, blend=None, takes_closest=True)):
            text = "Each row of the table is the prediction of one member, as in an OOF table."
            yield MismatchCause(
                "blend", text, f"Name it as `oof` of {target.families[0].name}, or give it a fold column."
            )

    def _passes(self, target: VerificationTarget) -> bool:
        return compare(target, self.output, self.tolerance).passes

    def _one_study(self) -> Iterator[MismatchCause]:
        comparison = self.comparison
        rows = range(len(comparison.studies))
        odd = [row for row in rows if comparison.of([other for other in rows if other != row]).passes]
        # Its members must match elsewhere, or the fault may be theirs.
        if len(odd) == 1 and len(rows) > _MIN_MATCHING_STUDIES:
            study, members = comparison.studies[odd[0]], comparison.members[odd[0]]
            if comparison.members.count(members) > 1:
                damage = self.output.receipt.damage.degraded.get(study)
                text = f"Only one study differs: {study}." + (f" It is degraded: {damage}." if damage else "")
                yield MismatchCause(
                    "study", text, f"`kneec run SPEC --data DIR --preview --study {study}` shows its input."
                )

    def _one_side(self) -> Iterator[MismatchCause]:
        comparison, sides = self.comparison, self.output.receipt.sides
        for side in ("right", "left"):
            own = [row for row, study in enumerate(comparison.studies) if sides[study] == side]
            others = [row for row, study in enumerate(comparison.studies) if sides[study] != side]
            if min(len(own), len(others)) < _MIN_STUDIES_ON_A_SIDE or not comparison.of(others).passes:
                continue
            differing = [row for row in own if not comparison.of([*others, row]).passes]
            # Nearly all must differ, and with more than one member if there are several.
            members = {comparison.members[row] for row in differing}
            if len(differing) >= 0.8 * len(own) and len(members) >= min(len(set(comparison.members)), 2):
                text = (
                    f"Only {side} knees differ: {len(differing)} of {len(own)}, and none of the other side."
                )
                help = (
                    "Mirror that side as training did. `slots` mirrors right knees, and `stack` mirrors none."
                )
                yield MismatchCause("side", text, help)

    def _one_member(self) -> Iterator[MismatchCause]:
        comparison = self.comparison
        for members in dict.fromkeys(comparison.members):
            others = [row for row, each in enumerate(comparison.members) if each != members]
            if len(others) >= _MIN_MATCHING_STUDIES and comparison.of(others).passes:
                text = f"Only the studies of {', '.join(members)} differ."
                yield MismatchCause(
                    "member", text, "Check that its checkpoint is the one that wrote those rows."
                )

    def _same_order(self) -> Iterator[MismatchCause]:
        comparison = self.comparison
        spread = np.array(
            [variation(comparison.kernel[comparison.folds == fold]) for fold in comparison.folds]
        )
        by_order = replace(comparison, by_order="table", spread=spread)
        if comparison.verdict == "mismatch" and by_order.passes and not by_order.largest_difference:
            text = "The table has the studies in the kernel's order, but on another scale."
            yield MismatchCause(
                "scale", text, "Look for a temperature, a calibration or another kind of rank in its script."
            )
