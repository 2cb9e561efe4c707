"""Work that needs the runtime's libraries, which the compiler asks `kneec_runtime.local` to do."""

from pathlib import Path
from typing import Literal

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.families import Compute, Part
from kneec_runtime.plan.plan import Plan


class Job(Frozen):
    """
    inspect:    loads each family from `paths`.
    synthesize: writes stand-in weights at `paths`, and `count` phantom studies into `data`.
    preview:    draws one study of `data` into `picture`.
    """

    kind: Literal["inspect", "synthesize", "preview"]
    plan: Plan
    paths: tuple[tuple[Part, Path], ...] = ()
    real: tuple[tuple[Part, Path], ...] = ()
    """For `synthesize`: the files that need no stand-in."""
    wheels: tuple[tuple[Part, Path], ...] = ()
    """Installed first, as in a kernel."""
    data: Path = Path()
    count: int = 0
    seed: int = 0
    study: str | None = None
    picture: Path = Path()


class Inspection(Frozen):
    compute: Compute
    stages: dict[str, tuple[str, ...]]
    """By member, as are the fields below."""
    weights: dict[str, str]
    """A digest of all that was loaded, which is the same however the file was saved."""
    taken: dict[str, tuple[str, ...]]
    """What was taken from the checkpoint, in words: the set of weights, and any saved settings."""


class JobResult(Frozen):
    inspections: dict[str, Inspection] = {}
    errors: dict[str, str] = {}
    """By family, or under the job's kind if it failed as a whole."""
