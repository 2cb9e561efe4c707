"""Makes the plan for a calibration run, and reads steady-state rates from a finished run's receipt."""

from dataclasses import dataclass
from functools import cached_property

from kneec.spec.profile_schema import machine_name
from kneec.spec.spec import Spec
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.plan import Family, Plan, Route, Task
from kneec_runtime.plan.host import MAX_READERS
from kneec_runtime.plan.receipt import Receipt


def calibration_plan(spec: Spec, studies: int, *, try_compile: bool) -> Plan:
    """Returns the plan for a timing run.

    Routes that the catalog pins are kept, and a profile's are dropped.
    """
    plan = task_plan(spec, "calibrate", studies)
    if try_compile:
        return plan
    return plan.model_copy(update={"task": Task(kind="rehearse", limit=studies, may_compile=False)})


@dataclass(frozen=True)
class FinishedRun:
    """A finished run, with the plan that it executed."""

    plan: Plan
    receipt: Receipt

    @property
    def on_cpu(self) -> bool:
        return self.receipt.lanes[0].device == "cpu"

    @property
    def machine(self) -> str:
        return machine_name(len(self.receipt.lanes), self.receipt.lanes[0].name, self.receipt.cores)

    @property
    def predicted(self) -> int:
        """The number of studies that this run predicted, not counting those that it resumed."""
        return sum(lane.studies for lane in self.receipt.lanes)

    @property
    def parallel_readers(self) -> int:
        """How many readers the machine can run at once, however many this run's plan started."""
        cores = self.receipt.cores
        # Beside GPUs, half of the cores are left to the lanes or are second threads of a physical core.
        return min(cores if self.on_cpu else max(cores // 2, 2), cores, MAX_READERS)

    def reading_seconds(self, group: str) -> float:
        """Returns the seconds that one of `parallel_readers` takes to read a study for this group."""
        times = self.receipt.seconds
        if self.on_cpu:  # The readers' wall clocks also count the lanes' turns on the cores.
            scale = times.reading_cpu / sum(times.reading.values())
        else:  # More readers than can run at once have slowed one another.
            scale = min(self.parallel_readers / self.receipt.readers, 1)
        return scale * times.reading[group] / self.predicted

    @cached_property
    def steady_seconds(self) -> dict[str, float]:
        """Each family's warm seconds per study on one lane, including the transfer from the readers.

        Each lane's first study is left out on a GPU, unless the run had too few other studies.
        """
        times, lanes = self.receipt.seconds, self.receipt.lanes
        spent = sum(lane.cpu_seconds / lane.threads if self.on_cpu else lane.busy_seconds for lane in lanes)
        scale = spent / sum(times.computing.values())
        later = self.predicted - sum(lane.studies > 0 for lane in lanes)
        if later < len(lanes) or self.on_cpu:
            return {name: scale * seconds / self.predicted for name, seconds in times.computing.items()}
        first = times.computing_first
        return {name: scale * (time - first.get(name, 0)) / later for name, time in times.computing.items()}

    @property
    def warm_up_seconds(self) -> float:
        """The extra time that a lane's first study takes, compared with later ones."""
        if self.on_cpu:
            return 0
        busy = [lane for lane in self.receipt.lanes if lane.studies]
        steady = sum(self.steady_seconds.values())
        return max(sum(lane.busy_seconds - lane.studies * steady for lane in busy) / len(busy), 0)

    def routes(self, family: Family) -> set[Route]:
        """Returns the routes that the family's members ended on.

        A receipt without routes ran the planned one.
        """
        records = (lane.routes.get(m.name) for lane in self.receipt.lanes for m in family.members)
        return {record.route for record in records if record} or {family.pinned_route or "eager"}
