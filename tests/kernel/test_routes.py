"""A rendered kernel falls back through every route, and still predicts correctly."""

import shutil

import pytest
import yaml

from kneec_runtime.local.stand_ins import write_stand_ins
from tests.support.oracle_runs import Oracle

# By family: its planted fault, the route that it must end on, and words of the reason.
STEPS = {
    "sound": (None, "compiled", "eager took 100 ms an image; compiled took 50 ms an image"),
    "failing": ("compiler fails", "eager", "compiled failed: planted failure"),
    "wrong": ("compiler is wrong", "eager", "compiled differed from fp32"),
    "slow": ("compiler is slow", "eager", "compiled took 100 ms an image"),
    "late": ("compiled code fails later", "eager", "compiled code failed during the run"),
    "blank": ("rewrite is wrong on a blank window", "autocast", "eager differed from fp32"),
    "saturated": ("saturated window overflows", "fp32", "eager was not finite; autocast was not finite"),
    "recurring": ("studies overflow", "fp32", "fp16 overflowed in several studies"),
}


def run_families(zoo, faults, devices="cpu", keys=None, **sabotage):
    """Runs one family for each entry of `faults`, each at a resolution of its own."""
    catalog = yaml.safe_load((zoo.root / "catalog.yaml").read_text())
    resolutions = {name: 32 + index for index, name in enumerate(faults)}
    for name, resolution in resolutions.items():
        own = {"like": "window", "resolution": resolution, "checkpoints": [f"{name}.pt"]}
        catalog["families"][name] = own | (keys or {}).get(name, {})
    (zoo.root / "catalog.yaml").write_text(yaml.safe_dump(catalog))
    plan = zoo.plan(list(faults))
    write_stand_ins(plan, zoo.paths(plan))
    planted = {resolutions[name]: own for name, own in faults.items()}
    return zoo.run(
        plan, devices, **({"as_on_a_gpu": {}, "routes": planted} if any(faults.values()) else {}), **sabotage
    )


def assert_right(zoo, run, tolerance=5e-3):
    oracle = Oracle(zoo, run.plan)
    assert run.receipt.damage.failed == {}
    assert max(oracle.gap(run, study) for study in run.submission) < tolerance


def routes_of(lane):
    return {name.partition("/")[0]: record for name, record in lane.routes.items()}


@pytest.fixture(scope="module")
def stepping(shared_zoo, tmp_path_factory):
    zoo = shared_zoo.copy(tmp_path_factory.mktemp("stepping"))
    faults = {name: [fault] if fault else [] for name, (fault, _, _) in STEPS.items()}
    return zoo, run_families(zoo, faults, on_kaggle=True)


@pytest.mark.parametrize("family", STEPS)
def test_each_fault_costs_one_family_its_route_and_the_log_and_receipt_say_why(stepping, family):
    (_, run), (_, route, reason) = stepping, STEPS[family]
    record = routes_of(run.receipt.lanes[0])[family]
    assert record.route == route and reason in record.reason
    assert record.batch_size == 9 and record.seconds_per_study == pytest.approx(9 * record.seconds_per_image)
    assert f"route {route} in batches of 9 ({record.reason})" in run.log
    assert f"lane 0, {family}: route {route} took " in run.log


def test_no_step_changes_a_prediction_or_replaces_the_lane(stepping):
    zoo, run = stepping
    assert_right(zoo, run)
    assert run.receipt.restarts == 0 and run.receipt.seconds.compiling["sound"] > 0


def test_a_member_that_always_overflows_stops_running_its_batches_twice(stepping):
    _, run = stepping
    assert (run.receipt.studies, run.receipt.lanes[0].fp32_batches) == (4, 2)


def test_a_small_local_run_compiles_only_what_is_pinned(zoo):
    faults = {"free": ["compiler crashes"], "fixed": ["compiler is slow"], "plain": [], "wide": []}
    keys = {"fixed": {"route": "compiled"}, "plain": {"route": "autocast"}, "wide": {"route": "fp32"}}
    run = run_families(zoo, faults, keys=keys)
    routes = routes_of(run.receipt.lanes[0])
    assert [routes[name].route for name in faults] == ["eager", "compiled", "autocast", "fp32"]
    assert (
        routes["free"].reason == "the run is too short for compiling to save time"
        and run.receipt.restarts == 0
    )
    assert_right(zoo, run)


def test_a_compiler_that_crashes_or_hangs_costs_one_restart_and_keeps_what_had_worked(zoo):
    deadly = ["compiler crashes in lane 0", "compiler hangs in lane 1"]
    faults = {"a_sound": [], "b_deadly": deadly, "c_deadly": deadly, "d_sound": []}
    run = run_families(zoo, faults, "cpu,cpu", on_kaggle=True)
    assert run.receipt.restarts == 2
    # The second lane loads the families in reverse.
    for lane, step in zip(run.receipt.lanes, (1, -1), strict=True):
        assert [record.route for record in lane.routes.values()][::step] == ["compiled", *["eager"] * 3]
        assert "before the lane was replaced" in routes_of(lane)["b_deadly"].reason
    assert_right(zoo, run)


def test_compiled_code_that_crashes_on_every_study_loses_none(zoo):
    run = run_families(zoo, {"net": ["compiled code crashes later"]}, on_kaggle=True)
    assert (run.receipt.restarts, routes_of(run.receipt.lanes[0])["net"].route) == (2, "eager")
    assert_right(zoo, run)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_pinned_route_is_really_compiled_on_a_cpu(zoo):
    own = {"encoder": "test_vit", "route": "compiled", "checkpoints": ["a.pt", "b.pt"]}
    run = run_families(zoo, {"net": []}, keys={"net": own})
    assert [record.route for record in run.receipt.lanes[0].routes.values()] == ["compiled"] * 2
    assert_right(zoo, run, tolerance=1e-4)
