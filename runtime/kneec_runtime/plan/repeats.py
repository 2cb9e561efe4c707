"""Detects members that duplicate each other, using the hashes of the files that a run has loaded."""

from collections.abc import Iterable

from kneec_runtime.errors import RunError
from kneec_runtime.plan.plan import Plan
from kneec_runtime.plan.receipt import MemberRecord

NOT_SETTINGS = {
    "name",
    "compute",
    "measured",
    "seconds_per_study",
    "seconds_scale",
    "compiled",
    "route",
    "window_counts",
}
"""The fields of a Family that cannot change a prediction. Every field not listed is assumed to matter."""


def refuse_repeated_members(plan: Plan, loaded: Iterable[MemberRecord]) -> None:
    """Raises RunError if two members have identical files and settings.

    The compiler makes the same check for locked weights, but only a run can see the bytes of unlocked ones.
    """
    if plan.stand_ins:
        return
    hashes = {member.name: tuple(member.hashes.values()) for member in loaded}
    seen: dict[object, str] = {}
    for family in plan.families:
        settings = family.model_dump_json(exclude={*NOT_SETTINGS, "members", "encoder_weights"})
        for member in family.members:
            keys = tuple(part.key for part in family.parts(member))
            if (first := seen.setdefault((settings, hashes[member.name], keys), member.name)) != member.name:
                raise RunError(
                    f"{first} and {member.name} are the same calculation, since their files are identical; "
                    "check that the right files were copied; to count a model more, use the spec's `weights`"
                )
