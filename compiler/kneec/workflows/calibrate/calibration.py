"""Computes a profile's timings and memory figures from the receipts of finished runs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, get_args

from kneec.base.errors import InputError
from kneec.cost.encoders import known_compute, modelled_stage_seconds
from kneec.cost.estimate import plan_charges
from kneec.cost.memory import GIB, lane_host_bytes, reader_host_bytes
from kneec.cost.reading import input_size
from kneec.cost.sharing import Charges, add_charges
from kneec.spec.catalog import built_in_profile
from kneec.spec.profile_schema import (
    EncoderTiming,
    Figure,
    Profile,
    Rate,
    encoder_key,
    input_key,
    is_machine_of,
)
from kneec.workflows.calibrate.runs import FinishedRun
from kneec_runtime.plan import Family, Plan, Route
from kneec_runtime.plan.accelerator import DEFAULT_ACCELERATOR

_SCALED = "scaled from what was measured on this machine"


def calibrated(base: Profile, runs: Sequence[FinishedRun]) -> Profile:
    """Returns the profile `base`, updated with everything that the runs measured.

    The runs must come from one machine. If `base` is for another machine, its input and encoder timings are
    dropped.
    """
    if len(machines := sorted({run.machine for run in runs})) > 1:
        raise InputError(f"the receipts are from different machines: {'; '.join(machines)}")
    first = runs[0]
    studies = sum(run.predicted for run in runs)
    kind = "phantom " if any(run.receipt.synthetic for run in runs) else ""
    source = f"{studies} {kind}studies of {', '.join(sorted({run.plan.name for run in runs}))}"

    def measured(value: Callable[[FinishedRun], float]) -> Figure:
        return Figure(value=_rounded(max(fmean(map(value, runs)), 0)), basis="measured", source=source)

    profile = _for_machine(base, first)
    drag = min(first.parallel_readers / first.receipt.cores, 1) if first.on_cpu else 0
    why = "readers and lanes share the cores" if first.on_cpu else "it is within the encoders' measured times"
    timings = _encoder_timings(runs, profile, source)
    return profile.model_copy(
        update={
            "start_seconds": measured(lambda run: run.receipt.seconds.start + run.warm_up_seconds),
            "aggregation_seconds": measured(lambda run: run.receipt.seconds.aggregation),
            "aggregation_seconds_per_member": measured(lambda _: 0),
            "reading_drag": Figure(value=drag, basis="estimated", source=why),
            "encoders": profile.encoders | timings,
            "reader_host_gib": measured(lambda run: _reader_base_gib(run, profile)),
            "lane_host_gib": measured(lambda run: _lane_base_gib(run, profile)),
            **_reading_figures(runs, profile, source),
            **_general_encoder_rates(runs, timings),
        }
    )


def _for_machine(base: Profile, run: FinishedRun) -> Profile:
    """Returns `base` with the run's machine details, dropping any timings of a different machine."""
    candidates = (run.plan.accelerator, base.accelerator or DEFAULT_ACCELERATOR)
    machine = {
        "name": run.machine,
        "accelerator": next((each for each in candidates if is_machine_of(run.machine, each)), None),
        "device": "cpu" if run.on_cpu else "cuda",
        "lanes": len(run.receipt.lanes),
        "readers": run.parallel_readers,
        "cores": run.receipt.cores,
    }
    return base.model_copy(
        update=machine | ({} if base.name == run.machine else {"inputs": {}, "encoders": {}})
    )


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _ratio(pairs: Sequence[tuple[float, float]]) -> float:
    return _rounded(max(sum(top for top, _ in pairs) / sum(bottom for _, bottom in pairs), 1e-9))


def _charges(plan: Plan, profile: Profile) -> Charges:
    """Returns the plan's charges with a dummy timing for every encoder.

    The dummy timings make every encoder count its images.
    """
    timing = EncoderTiming(value=1, basis="estimated", source="any")
    timed = profile.model_copy(update={"encoders": {encoder_key(f): timing for f in plan.steps_and_families}})
    return plan_charges(plan.with_models(lambda f: f.model_copy(update={"seconds_per_study": None})), timed)


def _reading_figures(runs: Sequence[FinishedRun], profile: Profile, source: str) -> dict[str, Any]:
    """Returns the profile's reading figures: the times for headers, for files and for each input's own work.

    A receipt has only their sum, so it is split in the built-in profile's proportions. An input that reused
    another's files in this run is then still charged for them when it is read alone.
    """
    model = built_in_profile()
    assert model.read_seconds_per_study and model.read_seconds_per_file
    inputs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    shared, per_slice = [], []
    for run in runs:
        charges = _charges(run.plan, model)
        for group in run.plan.decode_groups:
            whole = sum(charge.reading_seconds for charge in charges.values() if charge.cause == group.name)
            own = charges[group.input].reading_seconds
            scale = run.predicted * run.reading_seconds(group.name) / whole
            inputs[input_key(group.input)].append((scale * own, run.predicted))
            per_slice.append((scale * own, run.predicted * input_size(group).files))
            shared.append((scale * (whole - own), run.predicted * (whole - own)))

    def measured(value: float) -> Rate:
        return Rate(value=_rounded(value), basis="measured", source=source)

    return {
        "inputs": profile.inputs | {key: measured(_ratio(pairs)) for key, pairs in inputs.items()},
        "read_seconds_per_study": measured(model.read_seconds_per_study.value * _ratio(shared)),
        "read_seconds_per_file": measured(model.read_seconds_per_file.value * _ratio(shared)),
        "read_seconds_per_group": Figure(value=0, basis="estimated", source=_SCALED),
        "read_seconds_per_slice": Figure(value=_ratio(per_slice), basis="estimated", source=_SCALED),
    }


def _timing_key(run: FinishedRun, family: Family) -> str:
    """Returns the key under which a family's timing is stored in the profile.

    An ordinary run on a CPU never compiles, so a compiled timing there is stored for the pinned route alone.
    """
    compiled_on_cpu = run.on_cpu and "compiled" in run.routes(family)
    return encoder_key(family, family.route or ("compiled" if compiled_on_cpu else None))


def _encoder_timings(runs: Sequence[FinishedRun], profile: Profile, source: str) -> dict[str, EncoderTiming]:
    timed: dict[str, list[tuple[FinishedRun, Family, float]]] = defaultdict(list)
    for run in runs:
        charges = _charges(run.plan, profile).values()
        for family in run.plan.steps_and_families:
            images = sum(charge.images for charge in charges if charge.cause == family.name)
            timed[_timing_key(run, family)].append((run, family, images))
    return {key: _encoder_timing(each, source) for key, each in timed.items() if any(n for *_, n in each)}


def _encoder_timing(timed: Sequence[tuple[FinishedRun, Family, float]], source: str) -> EncoderTiming:
    """Combines the (run, family, images per study) measurements of one encoder into one timing."""
    routes = {route for run, family, _ in timed for route in run.routes(family)}
    # Families that share an encoder share one compilation, which only the first of them waits for.
    compiling = max(run.receipt.seconds.compiling.get(family.name, 0) for run, family, _ in timed)
    return EncoderTiming(
        value=_ratio(
            [(run.predicted * run.steady_seconds.get(f.name, 0), run.predicted * n) for run, f, n in timed]
        ),
        basis="measured",
        source=source,
        load_seconds=_ratio(
            [(run.receipt.seconds.loading.get(f.name, 0), len(f.members)) for run, f, _ in timed]
        ),
        route=min(routes, key=get_args(Route).index),
        compile_seconds=_rounded(compiling) or None,
    )


def _general_encoder_rates(runs: Sequence[FinishedRun], timings: dict[str, EncoderTiming]) -> dict[str, Any]:
    """Returns the rates for encoders that were not timed: the built-in rates, scaled by those that were."""
    model = built_in_profile()
    assert model.traffic_gb_per_second
    if runs[0].on_cpu:  # A CPU is bound by arithmetic.
        model = model.model_copy(update={"traffic_gb_per_second": None})
    pairs = [
        (sum(modelled_stage_seconds(family, compute, model)), timing.value)
        for run in runs
        for family in run.plan.families
        if (compute := known_compute(family)) and (timing := timings.get(_timing_key(run, family)))
    ]
    if not any(modelled for modelled, _ in pairs):
        return {}
    rates = {"gmac_per_second": model.gmac_per_second, "traffic_gb_per_second": model.traffic_gb_per_second}
    return {
        name: rate and Rate(value=_rounded(rate.value * _ratio(pairs)), basis="estimated", source=_SCALED)
        for name, rate in rates.items()
    }


def _reader_base_gib(run: FinishedRun, profile: Profile) -> float:
    """Returns a reader's measured peak memory, minus the part that the cost model attributes to the plan."""
    charged = reader_host_bytes(add_charges(_charges(run.plan, profile).values()))
    return (run.receipt.reader_peak_host_bytes - charged) / GIB


def _lane_base_gib(run: FinishedRun, profile: Profile) -> float:
    """Returns a lane's measured peak memory, minus the part that the cost model attributes to the plan."""
    receipt = run.receipt
    # The kernel's own process is small, and is spread over the lanes.
    peak = (receipt.peak_host_bytes - receipt.readers * receipt.reader_peak_host_bytes) / len(receipt.lanes)
    return (peak - lane_host_bytes(add_charges(_charges(run.plan, profile).values()), profile)) / GIB
