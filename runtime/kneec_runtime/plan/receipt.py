"""`receipt.json`: what a run executed, counted where it happened."""

from typing import Literal

from kneec_runtime.plan.base import Deferred
from kneec_runtime.plan.families import Route

Side = Literal["left", "right"]


class MemberRecord(Deferred):
    name: str
    hashes: dict[str, str]
    """The SHA-256 of each file, from the bytes that were loaded."""
    studies: int = 0
    windows: list[int] = []
    """Every distinct window count that a study was given; `Family.windows` alone, in a sound run."""


class Damage(Deferred):
    slices: int = 0
    """Files that a recipe needed and that could not be read."""
    examples: list[str] = []
    degraded: dict[str, str] = {}
    failed: dict[str, str] = {}
    """Studies with the reason for each."""
    irregular: dict[str, int] = {}
    """For each kind of oddity that is not damage, such as `localiser`, the number of studies that have it."""


class Seconds(Deferred):
    """Wall time. `setup`, `studies` and `aggregation` follow one another and add up to `total`."""

    total: float = 0
    setup: float = 0
    studies: float = 0
    aggregation: float = 0
    start: float = 0
    """The part of `setup` before the first checkpoint is opened."""
    loading: dict[str, float] = {}
    """By family, on the slower lane."""
    compiling: dict[str, float] = {}
    """The part of `setup` spent trying the compiler, by family, on that lane. It is not in `loading`."""
    reading: dict[str, float] = {}
    """By decode group, summed over studies and readers."""
    computing: dict[str, float] = {}
    """By family, summed over studies and lanes."""
    computing_first: dict[str, float] = {}
    """The part of `computing` spent on each lane's first study, which warms it up."""
    reading_cpu: float = 0


class RouteRecord(Deferred):
    """How one lane ran one member when the run ended."""

    route: Route
    reason: str
    batch_size: int
    seconds_per_image: float | None = None
    """From the lane's fastest study on the last route that had one, or None if the lane had no study.

    Padding counts as images. The member's head is included, and stages that it shares with another member are
    charged to only one of them.
    """
    seconds_per_study: float | None = None
    """That rate times the images of a study with every slot present. A lane's members add up to its time."""


class LaneRecord(Deferred):
    device: str
    name: str
    precision: str
    threads: int
    studies: int = 0
    busy_seconds: float = 0
    waiting_seconds: float = 0
    cpu_seconds: float = 0
    fp32_batches: int = 0
    """Batches that overflowed in fp16 and were redone."""
    out_of_memory: int = 0
    """Times that a batch size was halved."""
    peak_host_bytes: int = 0
    peak_device_bytes: int = 0
    routes: dict[str, RouteRecord] = {}
    """By member."""


class Receipt(Deferred):
    format: Literal[1] = 1
    status: Literal["ok", "failed"] = "failed"
    error: str | None = None
    name: str
    plan: str
    """`Plan.sha256`."""
    task: str
    trial: bool
    synthetic: bool
    stand_ins: list[str]
    studies: int = 0
    resumed: int = 0
    """Studies taken from an interrupted OOF run. Times cover only the others."""
    rows: int = 0
    sides: dict[str, Side] = {}
    """In a `verify` run, which knee each study shows."""
    members: list[MemberRecord] = []
    steps: list[MemberRecord] = []
    """The learned steps. Their times are under their names in `seconds`, beside the families'."""
    contributors: dict[str, list[str]] = {}
    """For each finding, the members that ran and that have weight in it."""
    damage: Damage = Damage()
    seconds: Seconds = Seconds()
    lanes: list[LaneRecord] = []
    readers: int = 0
    cores: int = 0
    restarts: int = 0
    peak_host_bytes: int = 0
    """The sum of every process's own peak."""
    reader_peak_host_bytes: int = 0
    compile_speedups: dict[str, float] = {}
    """Only in receipts without routes. By family: eager time over compiled time, or 0 for a failure."""
    versions: dict[str, str] = {}
