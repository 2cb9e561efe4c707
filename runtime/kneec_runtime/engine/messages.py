"""The replies that reader and lane processes send to the main process."""

from dataclasses import dataclass, field

from kneec_runtime.models.prediction import Prediction
from kneec_runtime.plan.receipt import RouteRecord


@dataclass
class StudyOutcome:
    """The result of reading and predicting one study. It holds only JSON values, for the journal."""

    uid: str
    failed: str | None = None
    degraded: str | None = None
    damaged: list[str] = field(default_factory=list)
    checksums: dict[str, int] = field(default_factory=dict)
    """A checksum of each decode group's arrays, used to tell whether two studies differ."""
    probabilities: dict[str, list[float]] = field(default_factory=dict)
    windows: dict[str, int] = field(default_factory=dict)
    by_count: dict[str, str] = field(default_factory=dict)
    """Each member's predictions at every window count, in base64, which is a quarter of the size of text."""
    irregular: list[str] = field(default_factory=list)
    blank: list[str] = field(default_factory=list)
    """The names of the groups that contain no image for this study."""
    steps: list[str] = field(default_factory=list)
    """The member names of the learned steps that ran on this study."""


@dataclass(frozen=True)
class ReaderReply:
    """A reader's reply for one study: what it found, and the time and memory that it used."""

    outcome: StudyOutcome
    seconds: dict[str, float]
    cpu_seconds: float
    peak_host_bytes: int


@dataclass(frozen=True)
class LaneStartup:
    """A lane's report once it has loaded its members: its device, file hashes, times and routes."""

    name: str
    precision: str
    hashes: dict[str, dict[str, str]]
    loading_seconds: dict[str, float]
    compiling_seconds: dict[str, float]
    routes: dict[str, RouteRecord]
    peak_host_bytes: int


@dataclass(frozen=True)
class LaneReply:
    """A lane's reply for one study: the prediction, and the resources that it used."""

    prediction: Prediction
    routes: dict[str, RouteRecord]
    cpu_seconds: float
    fp32_batches: int
    out_of_memory: int
    peak_host_bytes: int
    peak_device_bytes: int
