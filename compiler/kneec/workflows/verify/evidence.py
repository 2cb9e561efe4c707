"""Runs the kernel a second time to test whether other folds, weights or window counts match a table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kneec.base.errors import KneecError
from kneec.kaggle.progress import note
from kneec.spec.catalog import Catalog
from kneec.spec.spec import Spec
from kneec.spec.windows import windows_problem
from kneec.workflows.run.jobs import run_job
from kneec.workflows.run.weights import locate_or_download_all, locate_wheels
from kneec.workflows.verify.catalog_lines import checkpoints_line, key_line, list_line
from kneec.workflows.verify.causes import MismatchCause, renumbering_text
from kneec.workflows.verify.comparison import compare
from kneec.workflows.verify.diagnosis import Diagnosis
from kneec.workflows.verify.running import KernelOutput, KernelRunner, run_samples
from kneec.workflows.verify.targets import VerificationTarget, with_families
from kneec_runtime.plan import Family, digest
from kneec_runtime.plan.jobs import Job

_STUDIES = 4


@dataclass(frozen=True)
class _Variant:
    """A family with one setting changed, and the cause to name if it reproduces the table."""

    family: Family
    cause: MismatchCause

    def name_of(self, member: str) -> str:
        """Returns the name that the variant's copy of a member has in the run."""
        return f"{self.family.name}/{member.rpartition('/')[2]}"


def gather_evidence(
    spec: Spec, runner: KernelRunner, diagnoses: Sequence[Diagnosis]
) -> dict[VerificationTarget, MismatchCause]:
    """Returns the causes found for several mismatches, each of which concerns a single family.

    The alternatives for all of them are tried in one run.
    """
    catalog = spec.catalog
    families = {diagnosis: _family_to_try(catalog, diagnosis.target) for diagnosis in diagnoses}
    other_weights = _other_weights(spec, list(dict.fromkeys(families.values())))
    variants, requests, to_run = {}, {}, []
    for diagnosis, family in families.items():
        found = [
            *_by_weights(catalog, family, other_weights.get(family.name, ())),
            *_by_windows(spec, family),
        ]
        variants[diagnosis] = [_renamed(variant, index) for index, variant in enumerate(found, 1)]
        if found or _may_have_other_folds(diagnosis.target, family):
            requests[diagnosis] = _request(diagnosis, family, variants[diagnosis], runner)
            to_run += [family, *(variant.family for variant in variants[diagnosis])]
    if not requests:
        return {}
    counts = {request: len(request.members_of) for request in requests.values()}
    output = run_samples(spec, runner, "diagnose", to_run, counts)
    causes = {}
    for diagnosis, request in requests.items():
        matching = (v.cause for v in variants[diagnosis] if _reproduces(v, diagnosis, request, output))
        if cause := _other_folds(diagnosis, families[diagnosis], request, output) or next(matching, None):
            causes[diagnosis.target] = cause
    return causes


def _family_to_try(catalog: Catalog, target: VerificationTarget) -> Family:
    """Returns the target's family with all its members, even those that the spec or `--as` leaves out."""
    (family,) = target.families
    return catalog.families[family.name].model_copy(update={"windows": family.windows})


def _may_have_other_folds(target: VerificationTarget, family: Family) -> bool:
    return bool(target.folds) and max(len(set(target.folds.values())), len(family.members)) > 1


def _request(
    diagnosis: Diagnosis, family: Family, variants: Sequence[_Variant], runner: KernelRunner
) -> VerificationTarget:
    """Returns what to run for one mismatch: each fold's worst studies, with every member and variant."""
    target, comparison = diagnosis.target, diagnosis.comparison
    worst_first = [comparison.studies[row] for row in (-comparison.differences.max(axis=1)).argsort()]
    # A fold that no member held out is the first sign of a shift, so it gets studies too.
    unclaimed = sorted(target.folds.keys() - target.members_of.keys(), key=digest)
    by_fold: dict[int | None, list[str]] = {}
    for study in (*worst_first, *(s for s in unclaimed if runner.available is None or s in runner.available)):
        by_fold.setdefault(target.folds.get(study), []).append(study)
    needs_all = target.blends_ranks or target.is_compared_by_order
    count = math.ceil((len(worst_first) if needs_all else _STUDIES) / len(set(comparison.folds)))
    everyone = tuple(member.name for member in family.members)
    members_of = {}
    for study in (study for studies in by_fold.values() for study in studies[:count]):
        own = target.members_of.get(study, ())
        copies = tuple(variant.name_of(member) for variant in variants for member in own)
        members_of[study] = (everyone if target.folds else own) + copies
    return replace(target, members_of=members_of)


def _reproduces(
    variant: _Variant, diagnosis: Diagnosis, request: VerificationTarget, output: KernelOutput
) -> bool:
    target = diagnosis.target
    members_of = {
        study: target.members_of[study] for study in request.members_of if study in target.members_of
    }
    swapped = {name: output.predictions[variant.name_of(name)] for own in members_of.values() for name in own}
    changed = replace(output, predictions=swapped)
    return compare(replace(target, members_of=members_of), changed, diagnosis.tolerance).passes


def _other_folds(
    diagnosis: Diagnosis, family: Family, request: VerificationTarget, output: KernelOutput
) -> MismatchCause | None:
    """Returns a cause if the table is reproduced by members that the catalog assigns to other folds."""
    target = diagnosis.target
    if not _may_have_other_folds(target, family):
        return None
    teams: dict[int | str, tuple[str, ...]] = {}
    for member in family.members:
        key = member.name if member.fold is None else member.fold
        teams[key] = (*teams.get(key, ()), member.name)
    folds = sorted({target.folds[study] for study in request.members_of if study in target.folds})
    matches = []
    for fold in folds:
        studies = [study for study in request.members_of if target.folds.get(study) == fold]
        for key, team in teams.items():
            trial = replace(target, members_of=dict.fromkeys(studies, team), takes_closest=False)
            if compare(trial, output, diagnosis.tolerance).passes:
                matches.append((key, fold))
    numbers = dict(matches)
    is_one_to_one = len(matches) == len(numbers) == len(set(numbers.values())) == min(len(folds), len(teams))
    if not is_one_to_one or all(key == fold for key, fold in matches):
        return None
    fold_of = {name: numbers.get(key) for key, team in teams.items() for name in team}
    line = checkpoints_line(
        [member.model_copy(update={"fold": fold_of[member.name]}) for member in family.members]
    )
    if declared := {key: fold for key, fold in numbers.items() if isinstance(key, int)}:
        text = f"The table comes from these weights, but {renumbering_text(dict(sorted(declared.items())))}."
    else:
        text = (
            f"The members have no fold: {', '.join(f'{key} held out only fold {n}' for key, n in matches)}."
        )
    return MismatchCause("folds", text, catalog_line=line)


def _other_weights(spec: Spec, families: Sequence[Family]) -> dict[str, tuple[Family, ...]]:
    plan = with_families(spec.catalog, spec.plan(), families)
    try:
        paths = tuple(locate_or_download_all(spec.catalog, plan).items())
        job = Job(kind="other_weights", plan=plan, paths=paths, wheels=locate_wheels(spec.catalog))
        return run_job(job).other_weights
    except KneecError as error:  # With --kaggle, this machine may have neither the weights nor torch.
        note(f"note: the checkpoints were not searched for other weights: {error.problems[0].message}")
        return {}


def _by_weights(catalog: Catalog, family: Family, others: Sequence[Family]) -> Iterator[_Variant]:
    for other in others:
        checkpoint = other.members[0].checkpoint
        text = f"The table comes from another set of weights in {checkpoint.file}: `{checkpoint.key}`."
        lines = [
            key_line(catalog, other),
            *([list_line("ignore", other.ignore)] * (other.ignore != family.ignore)),
        ]
        yield _Variant(other, MismatchCause("weights", text, catalog_line="\n".join(lines)))


def _by_windows(spec: Spec, family: Family) -> Iterator[_Variant]:
    """Yields a variant for each other window count that the catalog, spec or lock gives this family."""
    catalog, name = spec.catalog, family.name
    origins = catalog.lock.families[name].oof_origins.values() if name in catalog.lock.families else ()
    counts = {int(count) for origin in origins for count in origin.get("windows", ())}
    counts |= {catalog.families[name].windows, spec.file.windows.get(name, family.windows)}
    for count in sorted(counts - {family.windows}):
        if not windows_problem(count, family.model.feed, catalog.groups[family.group].input):
            cause = MismatchCause(
                "windows", f"The table was made with {count} windows, not {family.windows}."
            )
            if count == catalog.families[name].windows:
                cause = replace(cause, help=f"Take {name} out of the spec's `windows`.")
            else:
                cause = replace(cause, catalog_line=f"windows: {count}")
            yield _Variant(family.model_copy(update={"windows": count}), cause)


def _renamed(variant: _Variant, number: int) -> _Variant:
    named = replace(
        variant, family=variant.family.model_copy(update={"name": f"{variant.family.name}~{number}"})
    )
    members = tuple(
        member.model_copy(update={"name": named.name_of(member.name)}) for member in named.family.members
    )
    return replace(named, family=named.family.model_copy(update={"members": members}))
