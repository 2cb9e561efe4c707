"""The format of `receipt.json`, in which a run records what it executed and how long that took."""

from typing import Literal

from kneec_runtime.plan.base import LazyModel
from kneec_runtime.plan.families import Route

Side = Literal["left", "right"]


class MemberRecord(LazyModel):
    """What one member loaded and predicted during a run."""

    name: str
    hashes: dict[str, str]
    """The SHA-256 of each of the member's files, computed from the bytes that were loaded."""
    studies: int = 0
    windows: list[int] = []
    """The distinct window counts that the member received. A correct run has only `Family.windows`."""


class DamageRecord(LazyModel):
    """The unreadable files and the faulty or unusual studies that a run met."""

    slices: int = 0
    """The number of files that a recipe needed but could not read."""
    examples: list[str] = []
    degraded: dict[str, str] = {}
    """The studies that were predicted from incomplete images, each with the reason."""
    failed: dict[str, str] = {}
    """The studies that could not be predicted, each with the reason."""
    irregular: dict[str, int] = {}
    """The number of studies with each kind of harmless irregularity, such as `localiser`."""


class Timings(LazyModel):
    """A run's wall times. `setup`, `studies` and `aggregation` follow one another and add up to `total`."""

    total: float = 0
    setup: float = 0
    studies: float = 0
    aggregation: float = 0
    start: float = 0
    """The part of `setup` before the first checkpoint is opened."""
    loading: dict[str, float] = {}
    """The time to load each family, on the slowest lane."""
    compiling: dict[str, float] = {}
    """The time spent compiling each family on the slowest lane. It is part of `setup`, not `loading`."""
    reading: dict[str, float] = {}
    """The time to read each decode group, summed over all studies and readers."""
    computing: dict[str, float] = {}
    """The time to run each family, summed over all studies and lanes."""
    computing_first: dict[str, float] = {}
    """The part of `computing` that was spent on each lane's first study, which includes warm-up."""
    reading_cpu: float = 0


class RouteRecord(LazyModel):
    """The route, batch size and speed with which one lane was running one member when the run ended."""

    route: Route
    reason: str
    batch_size: int
    seconds_per_image: float | None = None
    """The time per image in the lane's fastest study on its latest route, or None if it had no study.

    Padding counts as images, and the member's head is included. Encoder stages that members share are charged
    to only one of them.
    """
    seconds_per_study: float | None = None
    """The member's time for a study with every slot present. The members' times sum to the lane's."""


class LaneRecord(LazyModel):
    """What one lane (the process that runs the models on one device) did during a run."""

    device: str
    name: str
    precision: str
    threads: int
    studies: int = 0
    busy_seconds: float = 0
    waiting_seconds: float = 0
    cpu_seconds: float = 0
    fp32_batches: int = 0
    """The number of batches that overflowed in fp16 and were run again in fp32."""
    out_of_memory: int = 0
    """The number of times that a batch size was halved after running out of memory."""
    peak_host_bytes: int = 0
    peak_device_bytes: int = 0
    routes: dict[str, RouteRecord] = {}
    """How the lane ran each member, by member name."""


class Receipt(LazyModel):
    """A run's record of its status, the files that it loaded, the studies that it predicted and its times."""

    format: Literal[1] = 1
    status: Literal["ok", "failed"] = "failed"
    error: str | None = None
    name: str
    plan: str
    """The hash of the plan that was run (`Plan.sha256`)."""
    task: str
    trial: bool
    synthetic: bool
    stand_ins: list[str]
    studies: int = 0
    resumed: int = 0
    """The number of studies that were reused from an interrupted OOF run. The times exclude them."""
    rows: int = 0
    sides: dict[str, Side] = {}
    """In a `verify` run, whether each study shows a left or a right knee."""
    members: list[MemberRecord] = []
    steps: list[MemberRecord] = []
    """The records of the learned steps. Their times are in `seconds`, beside those of the families."""
    contributors: dict[str, list[str]] = {}
    """For each finding, the members that ran and that have weight in it."""
    damage: DamageRecord = DamageRecord()
    seconds: Timings = Timings()
    lanes: list[LaneRecord] = []
    readers: int = 0
    cores: int = 0
    restarts: int = 0
    peak_host_bytes: int = 0
    """The sum of the peak memory of every process."""
    reader_peak_host_bytes: int = 0
    compile_speedups: dict[str, float] = {}
    """Only in older receipts: each family's eager time divided by its compiled time, or 0 on failure."""
    versions: dict[str, str] = {}
