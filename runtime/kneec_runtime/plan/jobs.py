"""Work that needs the runtime's libraries, which the compiler asks `kneec_runtime.local` to do."""

from pathlib import Path
from typing import Literal

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.families import Compute, Family, Part
from kneec_runtime.plan.measurements import InputSize, StudyCompute
from kneec_runtime.plan.plan import Plan


class Job(Frozen):
    """
    inspect:    loads each family from `paths`. One that takes arrays is measured on `count` studies of
                `data`, or on a phantom if that is 0.
    synthesize: writes stand-in weights at `paths`, and `count` phantom studies into `data`.
    preview:    draws one study of `data` into `picture`. `paths` has the learned steps' files.
    other_weights: looks in each family's files for further sets of weights that fit its model.
    """

    kind: Literal["inspect", "synthesize", "preview", "other_weights"]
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
    compute: Compute | None
    measured: StudyCompute | None = None
    input_size: InputSize | None = None
    """With `measured`, in place of `compute`, for a model that takes arrays."""
    unmeasured: str = ""
    """The error that the phantom gave in such a model, if it has a price of its own."""
    stages: dict[str, tuple[str, ...]]
    """By member, as are the fields below."""
    weights: dict[str, str]
    """A digest of all that was loaded, which is the same however the file was saved."""
    taken: dict[str, tuple[str, ...]]
    """What was taken from the checkpoint, in words: the set of weights, and any saved settings."""


class JobResult(Frozen):
    inspections: dict[str, Inspection] = {}
    other_weights: dict[str, tuple[Family, ...]] = {}
    """Each family as it would be with each of those sets."""
    errors: dict[str, str] = {}
    """By family, or under the job's kind if it failed as a whole."""
    failed_on_phantom: set[str] = set()
    """The families whose error came from the phantom, and might not come from a real study."""
