"""Chooses the studies to verify, spread over the folds and shared between tables where possible."""

from collections import Counter
from collections.abc import Container, Mapping

from kneec.workflows.verify.targets import VerificationTarget
from kneec_runtime.plan import digest
from kneec_runtime.plan.plan import VerifySample

_CANDIDATES_FOR_EACH_STUDY = 4
"""The kernel gets spare candidates, so that it can include both knees and skip studies that its data lack."""

_Role = tuple[VerificationTarget, int | None]
"""A table that a study is in, and the fold that it has there."""


def draw_samples(
    counts: Mapping[VerificationTarget, int], available: Container[str] | None
) -> tuple[VerifySample, ...]:
    """Chooses `counts[target]` studies for each target, or all that it has. The choice is deterministic."""
    roles: dict[str, list[_Role]] = {}
    for target in counts:
        for study in target.members_of:
            if available is None or study in available:
                roles.setdefault(study, []).append((target, target.folds.get(study)))
    # Studies with the same roles can stand in for one another. Hashing undoes any order by site or date.
    pools: dict[tuple[_Role, ...], list[str]] = {}
    for study in sorted(roles, key=digest):
        pools.setdefault(tuple(roles[study]), []).append(study)

    taken: Counter[int] = Counter()
    by_role: Counter[_Role] = Counter()
    listed = list(pools.items())
    for target, count in counts.items():
        own = [(index, role) for index, (key, _) in enumerate(listed) for role in key if role[0] is target]
        for _ in range(count - sum(taken[index] for index, _ in own)):
            # The fold with the fewest studies so far, and within it the pool that serves the most tables.
            choices = [
                (by_role[role], -len(listed[i][0]), i) for i, role in own if taken[i] < len(listed[i][1])
            ]
            if choices:
                index = min(choices)[-1]
                taken[index] += 1
                by_role.update(listed[index][0])
    return tuple(_sample(*listed[index], count) for index, count in sorted(taken.items()))


def _sample(roles: tuple[_Role, ...], studies: list[str], count: int) -> VerifySample:
    members = tuple(dict.fromkeys(name for target, _ in roles for name in target.members_of[studies[0]]))
    return VerifySample(
        members=members, candidates=tuple(studies[: count * _CANDIDATES_FOR_EACH_STUDY]), count=count
    )
