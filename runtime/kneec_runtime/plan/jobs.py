"""The requests that the compiler sends to `kneec_runtime.local` for work that needs torch or pydicom."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.families import Compute, Family
from kneec_runtime.plan.measurements import InputSize, StudyCompute
from kneec_runtime.plan.mounts import Part
from kneec_runtime.plan.plan import Plan

AbsolutePath = Annotated[Path, AfterValidator(Path.absolute)]
"""A path that still holds in a job's process, which has another working folder."""


class Job(Frozen):
    """A request from the compiler to the `kneec_runtime.local` subprocess. `kind` is one of these:

    - inspect: load each family from `paths`. A model that takes arrays is measured on `count` studies from
    `data`, or on a phantom (a synthetic study) if `count` is 0.
    - synthesize: write random weights to `paths`, and `count` phantoms to `data`.
    - preview: draw one study from `data` into `picture`. `paths` holds the learned steps' files.
    - other_weights: search each family's files for further sets of weights that fit its model.
    """

    kind: Literal["inspect", "synthesize", "preview", "other_weights"]
    plan: Plan
    paths: tuple[tuple[Part, AbsolutePath], ...] = ()
    real: tuple[tuple[Part, AbsolutePath], ...] = ()
    """For `synthesize`, the files that really exist and so need no random replacement."""
    wheels: tuple[tuple[Part, AbsolutePath], ...] = ()
    """The wheels to install before the job starts, as a kernel would."""
    data: AbsolutePath = Path()
    count: int = 0
    seed: int = 0
    study: str | None = None
    picture: AbsolutePath = Path()


class Inspection(Frozen):
    """What `kneec lock` learns about one family by loading its checkpoints."""

    compute: Compute | None
    measured: StudyCompute | None = None
    input_size: InputSize | None = None
    """The input's size, for a model that takes arrays. It has this and `measured` instead of `compute`."""
    unmeasured: str = ""
    """The error that kept a model with a declared `seconds_per_study` from being measured on a phantom."""
    stages: dict[str, tuple[str, ...]]
    """For each member, the hashes of its encoder stages."""
    weights: dict[str, str]
    """For each member, a hash of the loaded weights, which does not depend on how the file was saved."""
    taken: dict[str, tuple[str, ...]]
    """For each member, phrases that say which weights and saved settings were read from its checkpoint."""


class JobResult(Frozen):
    """The reply of the `kneec_runtime.local` subprocess to a `Job`."""

    inspections: dict[str, Inspection] = {}
    other_weights: dict[str, tuple[Family, ...]] = {}
    """For each family, a copy of it for every alternative set of weights that was found."""
    errors: dict[str, str] = {}
    """Error messages by family name, or under the job's kind if the whole job failed."""
    failed_on_phantom: set[str] = set()
    """The families that failed on a synthetic study, and that might work on a real one."""
