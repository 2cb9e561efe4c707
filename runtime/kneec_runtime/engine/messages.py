"""What workers send back, and what is kept of each study."""

from dataclasses import dataclass, field

from kneec_runtime.models.prediction import Prediction
from kneec_runtime.plan.receipt import RouteRecord


@dataclass
class StudyOutcome:
    """A study without its pixels. Plain values, so that the journal can hold it."""

    uid: str
    failed: str | None = None
    degraded: str | None = None
    damaged: list[str] = field(default_factory=list)
    checksums: dict[str, int] = field(default_factory=dict)
    """Of each decode group's arrays, to tell whether two studies differ."""
    probabilities: dict[str, list[float]] = field(default_factory=dict)
    windows: dict[str, int] = field(default_factory=dict)
    by_count: dict[str, str] = field(default_factory=dict)
    """`Prediction.by_count` in base64, which takes a quarter of the journal's space that numbers would."""
    irregular: list[str] = field(default_factory=list)
    blank: list[str] = field(default_factory=list)
    """The groups that got no image."""
    steps: list[str] = field(default_factory=list)
    """The member of each learned step that ran."""


@dataclass(frozen=True)
class ReaderReply:
    outcome: StudyOutcome
    seconds: dict[str, float]
    cpu_seconds: float
    peak_host_bytes: int


@dataclass(frozen=True)
class LaneStartup:
    name: str
    precision: str
    hashes: dict[str, dict[str, str]]
    loading_seconds: dict[str, float]
    compiling_seconds: dict[str, float]
    routes: dict[str, RouteRecord]
    peak_host_bytes: int


@dataclass(frozen=True)
class LaneReply:
    prediction: Prediction
    routes: dict[str, RouteRecord]
    cpu_seconds: float
    fp32_batches: int
    out_of_memory: int
    peak_host_bytes: int
    peak_device_bytes: int
