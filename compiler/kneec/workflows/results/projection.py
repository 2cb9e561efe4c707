"""Projects the time of the scored run from the receipt of a run on a few studies."""

from dataclasses import dataclass

from kneec_runtime.plan import Plan
from kneec_runtime.plan.receipt import LaneRecord, Receipt

MARGIN = 1.1
"""A projection must exceed the limit by this factor to stop a submission, as it rests on so few studies."""


@dataclass(frozen=True)
class Projection:
    """The expected duration of the scored run, extrapolated from a run on a few studies."""

    minutes: float
    studies: int
    limit_minutes: float
    seconds_per_study: float
    """The wall time per study, with all lanes working."""

    @property
    def is_clearly_over(self) -> bool:
        return self.minutes > self.limit_minutes * MARGIN


def project_hidden_run(plan: Plan, receipt: Receipt) -> Projection | None:
    """Projects the scored run's time as the measured setup plus every hidden study at the warm rate.

    Returns None if no warm rate was measured. Reading overlaps inference, so the slower of the two sets the
    rate. Reading counts by its CPU time, because the wall time of a few studies is mostly the wait for a cold
    disk.
    """
    predicted = sum(lane.studies for lane in receipt.lanes)
    warm_studies = predicted - sum(lane.studies > 0 for lane in receipt.lanes)
    # In an OOF run each study is seen by only some of the members.
    if not plan.task.runs_every_member or not warm_studies:
        return None
    seconds, competition = receipt.seconds, plan.competition
    inference = _seconds_on_routes(receipt.lanes)
    if inference is None:
        warm_seconds = sum(seconds.computing.values()) - sum(seconds.computing_first.values())
        inference = warm_seconds / warm_studies / len(receipt.lanes)
    per_study = max(inference, seconds.reading_cpu / predicted / max(receipt.cores, 1))
    total = seconds.setup + competition.hidden_studies * per_study + seconds.aggregation
    return Projection(total / 60, competition.hidden_studies, competition.limit_minutes, per_study)


def _seconds_on_routes(lanes: list[LaneRecord]) -> float | None:
    """Returns the wall seconds per study from the lanes' route records, or None if the receipt has none."""
    lane_seconds = [sum(_warm_seconds(member, lane, lanes) for member in lane.routes) for lane in lanes]
    return 1 / sum(1 / seconds for seconds in lane_seconds) if all(lane_seconds) else None


def _warm_seconds(member: str, lane: LaneRecord, lanes: list[LaneRecord]) -> float:
    """Returns a member's seconds per study on one lane.

    A lane that saw only one study never warmed up, so it is given the best rate that any lane measured.
    """
    timed = [lane] if lane.studies > 1 else lanes
    rates = (other.routes[member].seconds_per_study for other in timed if member in other.routes)
    return min((rate for rate in rates if rate is not None), default=0)
