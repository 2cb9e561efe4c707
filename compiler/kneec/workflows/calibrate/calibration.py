"""Turns the receipts of finished runs into a profile."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from kneec.cost.charges import Charge, known_compute
from kneec.cost.estimate import GIB, lane_host_bytes, plan_charges, reader_host_bytes
from kneec.spec.profile_schema import EncoderTiming, Figure, Profile, Rate, encoder_key, input_key
from kneec_runtime.plan import Family, Plan
from kneec_runtime.plan.receipt import Receipt

# Compiling has to win by more than two timings of the same code differ.
WORTH_COMPILING = 1.1


@dataclass(frozen=True)
class Run:
    plan: Plan
    receipt: Receipt

    @property
    def on_cpu(self) -> bool:
        return self.receipt.lanes[0].device == "cpu"

    @property
    def machine(self) -> str:
        lanes = self.receipt.lanes
        return f"{len(lanes)} x {lanes[0].name}, {self.receipt.cores} cores"

    @property
    def predicted(self) -> int:
        return sum(lane.studies for lane in self.receipt.lanes)


def calibrated(base: Profile, runs: Sequence[Run]) -> Profile:
    """`base` with all that the runs measured. They are from one machine; another's timings are dropped."""
    first = runs[0]
    studies = sum(run.predicted for run in runs)
    kind = "phantom " if any(run.receipt.synthetic for run in runs) else ""
    source = f"{studies} {kind}studies of {', '.join(sorted({run.plan.name for run in runs}))}"

    def measured(value: Callable[[Run], float]) -> Figure:
        return Figure(value=_rounded(max(fmean(map(value, runs)), 0)), basis="measured", source=source)

    same = base.name == first.machine
    profile = base.model_copy(
        update={
            "name": first.machine,
            "device": "cpu" if first.on_cpu else "cuda",
            "lanes": len(first.receipt.lanes),
            "readers": first.receipt.readers,
        }
    )
    inputs, encoders = _inputs(runs, source), _encoders(runs, profile, source)
    drag = min(first.receipt.readers / first.receipt.cores, 1) if first.on_cpu else 0
    why = "readers and lanes share the cores" if first.on_cpu else "it is within the encoders' measured times"
    profile = profile.model_copy(
        update={
            "start_seconds": measured(lambda run: run.receipt.seconds.start + _warm_up(run)),
            "aggregation_seconds": measured(lambda run: run.receipt.seconds.aggregation),
            "aggregation_seconds_per_member": measured(lambda _: 0),
            "reading_drag": Figure(value=drag, basis="estimated", source=why),
            "inputs": (base.inputs if same else {}) | inputs,
            "encoders": (base.encoders if same else {}) | encoders,
            "reader_host_gib": measured(lambda run: _reader_base(run, profile)),
        }
    )
    general = _general_rates(runs, profile)
    return profile.model_copy(
        update={"lane_host_gib": measured(lambda run: _lane_base(run, profile)), **general}
    )


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _charges(plan: Plan, profile: Profile) -> list[Charge]:
    """With every encoder timed, so that each has a count of passes whatever was known of it."""
    timing = EncoderTiming(value=1, basis="estimated", source="any")
    timed = profile.model_copy(update={"encoders": {encoder_key(family): timing for family in plan.families}})
    families = tuple(family.model_copy(update={"seconds_per_study": None}) for family in plan.families)
    return list(plan_charges(plan.model_copy(update={"families": families}), timed).values())


def _inputs(runs: Sequence[Run], source: str) -> dict[str, Rate]:
    seconds: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for run in runs:
        times = run.receipt.seconds
        # On a CPU the readers' clocks also count the lanes' turns on the cores.
        scale = times.reading_cpu / sum(times.reading.values()) if run.on_cpu else 1
        for group in run.plan.groups:
            seconds[input_key(group.input)].append((times.reading[group.name] * scale, run.predicted))
    return {key: Rate(value=_ratio(pairs), basis="measured", source=source) for key, pairs in seconds.items()}


def _ratio(pairs: Sequence[tuple[float, float]]) -> float:
    return _rounded(max(sum(top for top, _ in pairs) / sum(bottom for _, bottom in pairs), 1e-9))


def _steady_seconds(run: Run) -> dict[str, float]:
    """Lane seconds a study by family, with the hand-over. First studies count only if there are few more."""
    times, lanes = run.receipt.seconds, run.receipt.lanes
    spent = sum(lane.cpu_seconds / lane.threads if run.on_cpu else lane.busy_seconds for lane in lanes)
    scale = spent / sum(times.computing.values())
    later = run.predicted - sum(lane.studies > 0 for lane in lanes)
    if later < len(lanes) or run.on_cpu:
        return {name: scale * seconds / run.predicted for name, seconds in times.computing.items()}
    first = times.computing_first
    return {name: scale * (seconds - first.get(name, 0)) / later for name, seconds in times.computing.items()}


def _warm_up(run: Run) -> float:
    """What a lane's first study takes beyond the others."""
    if run.on_cpu:
        return 0
    busy = [lane for lane in run.receipt.lanes if lane.studies]
    steady = sum(_steady_seconds(run).values())
    return max(sum(lane.busy_seconds - lane.studies * steady for lane in busy) / len(busy), 0)


def _encoders(runs: Sequence[Run], profile: Profile, source: str) -> dict[str, EncoderTiming]:
    passes: dict[str, list[tuple[float, float]]] = defaultdict(list)
    loads: dict[str, list[tuple[float, float]]] = defaultdict(list)
    compiled: dict[str, bool] = {}
    for run in runs:
        steady, charges = _steady_seconds(run), _charges(run.plan, profile)
        for family in run.plan.families:
            key, seconds = encoder_key(family), steady.get(family.name, 0)
            speedup = _chosen_speedup(run, family, profile)
            compiled[key] = compiled.get(key, False) or family.compiled or speedup > 1
            images = sum(charge.images for charge in charges if charge.cause == family.name)
            passes[key].append((seconds / speedup * run.predicted, images * run.predicted))
            loads[key].append((run.receipt.seconds.loading.get(family.name, 0), len(family.members)))
    return {
        key: EncoderTiming(
            value=_ratio(pairs),
            basis="measured",
            source=source,
            compiled=compiled[key],
            load_seconds=_ratio(loads[key]),
        )
        for key, pairs in passes.items()
    }


def _chosen_speedup(run: Run, family: Family, profile: Profile) -> float:
    """1 unless compiling is clearly faster, and repays its own time on the hidden set."""
    same = [other.name for other in run.plan.families if encoder_key(other) == encoder_key(family)]
    speedup = max(run.receipt.compile_speedups.get(name, 0) for name in same)
    if speedup < WORTH_COMPILING:
        return 1
    steady = _steady_seconds(run)
    lane_seconds = (
        sum(steady.get(name, 0) for name in same) * run.plan.competition.hidden_studies / profile.lanes
    )
    return speedup if lane_seconds * (1 - 1 / speedup) > profile.compile_seconds.value else 1


def _reader_base(run: Run, profile: Profile) -> float:
    """A reader's peak in GiB, less what the cost model charges to the plan."""
    return (run.receipt.reader_peak_host_bytes - reader_host_bytes(_charges(run.plan, profile))) / GIB


def _lane_base(run: Run, profile: Profile) -> float:
    """A lane's peak in GiB, less what the cost model charges to the plan."""
    receipt = run.receipt
    # The kernel's own process is small, and is spread over the lanes.
    peak = (receipt.peak_host_bytes - receipt.readers * receipt.reader_peak_host_bytes) / len(receipt.lanes)
    return (peak - lane_host_bytes(_charges(run.plan, profile), profile)) / GIB


def _general_rates(runs: Sequence[Run], profile: Profile) -> dict[str, Figure]:
    """For the inputs and encoders that no run had."""
    source = "carried over from what was measured on this machine"
    slices, gmac = [], []
    for run in runs:
        for group in run.plan.groups:
            slices.append((profile.inputs[input_key(group.input)].value, sum(group.input.slot_sizes)))
        for family in run.plan.families:
            if compute := known_compute(family):
                gmac.append((sum(compute.stage_gmac), profile.encoders[encoder_key(family)].value))
    rates = {
        "read_seconds_per_group": Figure(value=0, basis="estimated", source=source),
        "read_seconds_per_slice": Figure(value=_ratio(slices), basis="estimated", source=source),
    }
    if gmac:
        rates["gmac_per_second"] = Rate(value=_ratio(gmac), basis="estimated", source=source)
    return rates
