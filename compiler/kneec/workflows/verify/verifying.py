"""Runs the kernel against stored predictions, explains what does not match, and records what does."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from kneec.base.errors import InputError, KneecError
from kneec.base.text import counted
from kneec.kaggle.progress import note
from kneec.spec.spec import Spec
from kneec.workflows.verify.causes import MismatchCause
from kneec.workflows.verify.comparison import MIN_SPREAD, PredictionComparison, Verdict, compare
from kneec.workflows.verify.diagnosis import Diagnosis
from kneec.workflows.verify.evidence import gather_evidence
from kneec.workflows.verify.recording import PassRecorder
from kneec.workflows.verify.running import KaggleRunner, KernelOutput, KernelRunner, run_samples
from kneec.workflows.verify.targets import VerificationTarget
from kneec_runtime.plan.receipt import Side

STUDIES, MAX_STUDIES = 10, 500
TOLERANCE = 0.005
"""The default tolerance: twice the largest published difference between fp16 and fp32 predictions."""
_MAX_RANKED_STUDIES = 50


@dataclass(frozen=True)
class VerificationResult:
    """The verdict on one table, with the comparison behind it and the causes of any mismatch."""

    target: VerificationTarget
    comparison: PredictionComparison
    verdict: Verdict
    causes: tuple[MismatchCause, ...]


@dataclass(frozen=True)
class VerificationReport:
    """Everything that one `kneec verify` found."""

    results: Sequence[VerificationResult]
    sides: Mapping[str, Side]
    """Each study that was run, and whether it is of a left or a right knee."""
    notes: Sequence[str]

    @property
    def passed(self) -> bool:
        return all(result.verdict == "pass" for result in self.results)


def verify(
    spec: Spec,
    runner: KernelRunner,
    targets: Sequence[VerificationTarget],
    *,
    studies: int | None = None,
    tolerance: float = TOLERANCE,
) -> VerificationReport:
    """Compares the kernel with each target's table, and updates the record of passes."""
    counts = {target: _study_count(target, studies, runner.available) for target in targets}
    recorder = PassRecorder(spec.catalog, targets, as_locked=isinstance(runner, KaggleRunner))
    families = [family for target in targets for family in target.families]
    output = run_samples(spec, runner, "verify", families, counts)
    for target in targets:
        _require_studies(target, set(output.studies))
    comparisons = {target: compare(target, output, tolerance) for target in targets}
    causes = {target: (*target.causes, *_failures(target, output)) for target in targets}
    verdicts: dict[VerificationTarget, Verdict] = {
        target: "mismatch" if causes[target] else comparisons[target].verdict for target in targets
    }
    # Before the second run, so that interrupting it loses no pass.
    notes = recorder.record(verdicts, comparisons, output)
    diagnoses = [
        Diagnosis(spec.catalog, target, output, tolerance, comparison)
        for target, comparison in comparisons.items()
        if comparison.studies and not comparison.passes
    ]
    for target, cause in _find_causes(spec, runner, diagnoses).items():
        causes[target], verdicts[target] = (*causes[target], cause), "mismatch"
    results = [
        VerificationResult(target, comparisons[target], verdicts[target], causes[target])
        for target in targets
    ]
    return VerificationReport(results, output.receipt.sides, notes)


def _study_count(target: VerificationTarget, asked: int | None, available: Container[str] | None) -> int:
    if available is not None:
        _require_studies(target, available)
    if not target.blends_ranks:
        # The order of a few studies says less than their values do.
        usual = max(STUDIES, 2 * len({target.folds.get(study) for study in target.members_of}))
        return asked or usual * (2 if target.is_compared_by_order else 1)
    count = len(target.members_of)
    if count > (asked or _MAX_RANKED_STUDIES):
        raise InputError(
            f"the spec blends ranks, so the kernel must run on all {count:,} studies of {target.table.label}",
            help=f"have your script predict about {STUDIES} studies"
            + (f", or pass `--studies {count}`" if count <= MAX_STUDIES else ""),
        )
    return count


def _require_studies(target: VerificationTarget, present: Container[str]) -> None:
    absent = [study for study in target.members_of if study not in present]
    if len(absent) == len(target.members_of):
        message = f"the data have none of the studies of {target.table.label}, such as {absent[0]}"
        raise InputError(message, help="a study must be in its split's table and have its folder of images")
    if absent and target.blends_ranks:
        lacking = f"{counted(len(absent), 'study', 'studies')} of {target.table.label}, such as {absent[0]}"
        raise InputError(
            f"the data lack {lacking}", help="a blend of ranks depends on every study of its run"
        )


def _failures(target: VerificationTarget, output: KernelOutput) -> list[MismatchCause]:
    return [
        MismatchCause("failed", f"The kernel could not predict study {study}, which the table has: {reason}")
        for study, reason in output.receipt.damage.failed.items()
        if study in target.members_of
    ]


def _find_causes(
    spec: Spec, runner: KernelRunner, diagnoses: Sequence[Diagnosis]
) -> dict[VerificationTarget, MismatchCause]:
    found = {diagnosis.target: cause for diagnosis in diagnoses if (cause := diagnosis.cause())}
    unexplained = [
        diagnosis
        for diagnosis in diagnoses
        if diagnosis.target not in found
        and len(diagnosis.target.families) == 1
        and diagnosis.comparison.spread.max() >= MIN_SPREAD
    ]
    if unexplained:
        note(f"Looking for the cause in {', '.join(diagnosis.target.name for diagnosis in unexplained)}.")
        try:
            found |= gather_evidence(spec, runner, unexplained)
        except KneecError as error:
            note(f"note: the second run failed: {error.problems[0].message}")
    patterns = (diagnosis for diagnosis in diagnoses if diagnosis.target not in found)
    return found | {diagnosis.target: cause for diagnosis in patterns if (cause := diagnosis.pattern())}
