"""The fields of a ledger entry."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from kneec_runtime.plan import Frozen

PushOutcome = Literal[
    "pushing", "unsent", "running", "failed", "passed", "submitting", "scoring", "scored", "timeout", "error"
]
"""How far a push has got.

`failed` means that the pushed run or its receipt failed, and `error` that the scoring run did. `timeout`
applies to either run.
"""

Timestamp = Annotated[
    datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))
]
Minutes = Annotated[float, Field(ge=0)]
Slug = Annotated[str, Field(pattern=r"^[\w.-]+/[a-z0-9-]+$")]


def now() -> datetime:
    return datetime.now(UTC)


class LedgerEntry(Frozen):
    """One pushed kernel version, or a result that the user added by hand.

    A result added by hand needs only a `name`, and a score or an `outcome`.
    """

    name: Annotated[str, Field(min_length=1)]
    outcome: PushOutcome
    id: str | None = None
    """Identifies the ledger lines that belong to this entry."""
    spec: str | None = None
    """The spec's path, relative to the ledger's folder."""
    task: Literal["submit", "rehearse", "oof", "calibrate", "verify"] = "submit"
    limit: int | None = None
    """The N of `--rehearse N`."""
    options: tuple[str, ...] = ()
    """The options of `kneec verify` that decided what was run."""
    image: str | None = None
    """The Docker image that `--image` pinned."""
    trial: bool = False
    plan: Annotated[str, Field(pattern="^[0-9a-f]+$")] | None = None
    """The hash of the plan that was pushed, as `Plan.sha256` gives it."""
    commit: str | None = None
    """The git commit at the push.

    It ends in `-dirty` if the spec, catalog or lock had uncommitted changes.
    """
    planned_minutes: Minutes | None = None
    planned_studies: Annotated[int, Field(gt=0)] | None = None
    planned_terms: dict[str, Minutes] = {}

    competition: str | None = None
    kernel: Slug | None = None
    version: int | None = None
    after_version: int = 0
    """Kaggle's newest version before the push. If the reply is lost, later versions are searched for it."""
    script: str | None = None
    settings: str | None = None
    """`script` and `settings` are digests of the kernel script and of its metadata."""
    sources: dict[str, str] = {}
    """Kaggle's id and version of each source at the push."""
    pushed: Timestamp | None = None
    repeated: Timestamp | None = None
    """When a later `kneec push` found this build unchanged, and so sent nothing."""
    measured_minutes: Minutes | None = None
    measured_studies: int | None = None
    oof_saved: bool = False
    oof_hashes: tuple[str, ...] = ()
    """The SHA-256 of each OOF table that was saved, which tells whether it has been edited since."""

    submission: int | None = None
    submitted: Timestamp | None = None
    public_score: float | None = None
    private_score: float | None = None
    result_minutes: Minutes | None = None
    """The time from sending the submission to seeing its result."""
    result_late: bool = False
    """True if no command was waiting when the result came, so that `result_minutes` is only an upper bound.
    """
    error: str | None = None
    note: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_score_is_an_outcome(cls, fields: dict[str, Any]) -> dict[str, Any]:
        has_score = fields.get("public_score") is not None or fields.get("private_score") is not None
        return {"outcome": "scored", **fields} if has_score else fields

    @property
    def label(self) -> str:
        return f"{self.name} v{self.version}" if self.version else self.name

    @property
    def url(self) -> str:
        return f"https://www.kaggle.com/code/{self.kernel}"

    @property
    def is_pending(self) -> bool:
        return self.outcome in ("pushing", "running", "submitting", "scoring")

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("unsent", "failed", "timeout", "error")
