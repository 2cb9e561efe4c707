"""Receipts become a profile, and the profile prices plans."""

from pathlib import Path

import pytest
import yaml

from kneec.cost.estimate import estimate, plan_charges
from kneec.spec.profile_schema import Profile
from kneec.spec.spec import load_spec
from kneec.workflows.calibrate.calibration import calibrated
from kneec.workflows.calibrate.runs import FinishedRun, calibration_plan
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.models.routes.workload import planned_images
from kneec_runtime.plan.receipt import LaneRecord, Receipt, RouteRecord, Timings
from tests.support.kernels import kneec

PAIR = load_spec(Path(__file__).parents[2] / "specs/pair_prob.yaml")
COATNET = "coatnet_rmlp_2_rw_384@384"


def on_two_t4s(route=None, card="Tesla T4", readers=2):
    """20 studies at 10 ms a window, padding included, with 3 s more for each lane's first."""
    plan = task_plan(PAIR, "calibrate", 20)
    each = {"gated80": 5 * 80 * 0.01, "coupled64": 5 * 64 * 0.01}
    seconds = Timings(
        start=30,
        aggregation=1,
        loading={"gated80": 20, "coupled64": 20},
        reading={"stack80": 20 * 0.5, "stack64": 20 * 0.1},
        computing={name: 20 * value + 3 for name, value in each.items()},
        computing_first={name: 2 * value + 3 for name, value in each.items()},
    )
    lane = LaneRecord(device="cuda:0", name=card, precision="fp16", threads=2, studies=10, busy_seconds=75)
    if route:
        lane.routes = {m.name: RouteRecord(route=route, reason="", batch_size=8) for m in plan.members}
        seconds.compiling = {"coupled64": 50} if route == "compiled" else {}
    receipt = Receipt(
        status="ok",
        name=plan.name,
        plan=plan.sha256,
        task="calibrate",
        trial=False,
        synthetic=False,
        stand_ins=[],
        seconds=seconds,
        lanes=[lane, lane],
        readers=readers,
        cores=4,
        peak_host_bytes=8 * 2**30,
        reader_peak_host_bytes=2**29,
    )
    return FinishedRun(plan, receipt)


def reading_seconds(plan, profile):
    return sum(charge.reading_seconds for charge in plan_charges(plan, profile).values())


def test_a_receipt_prices_the_hidden_set_as_worked_by_hand():
    profile = calibrated(PAIR.catalog.profile, [on_two_t4s()])
    assert profile.encoders[COATNET].value == pytest.approx(0.01)
    cost = estimate(PAIR.plan(), profile)
    assert cost.minutes["gpu"] == pytest.approx(661 * 7.2 / 60)
    assert cost.minutes["setup"] == pytest.approx((30 + 3 + 40 + 37) / 60)  # The hidden run will compile.
    assert reading_seconds(PAIR.plan(), profile) == pytest.approx(0.6, rel=1e-3)
    # The hidden run may start two more readers, and fills the queue of 1 GiB.
    assert cost.host_gib == pytest.approx(8 + 2 * 0.5 + 1, rel=0.05)
    assert cost.measured_share > 0.98


def test_an_input_that_was_timed_second_still_pays_for_its_headers_and_files_when_alone():
    run = on_two_t4s()
    run.receipt.seconds.reading = {"stack64": 20 * 0.5, "stack80": 20 * 0.1}
    alone = PAIR.plan().model_copy(
        update={"families": [f for f in run.plan.families if f.group == "stack80"]}
    )
    assert 0.3 < reading_seconds(alone, calibrated(PAIR.catalog.profile, [run])) < 0.6


def test_readers_that_slowed_one_another_do_not_make_the_machine_look_slower():
    profile = calibrated(PAIR.catalog.profile, [on_two_t4s(readers=4)])
    assert reading_seconds(PAIR.plan(), profile) / profile.readers == pytest.approx(0.6 / 4, rel=1e-3)


def test_a_compiled_timing_pays_for_its_compilation_and_is_not_lent_to_a_slower_route():
    profile = calibrated(PAIR.catalog.profile, [on_two_t4s("compiled")])
    timing, cost = profile.encoders[COATNET], estimate(PAIR.plan(), profile)
    assert (timing.route, timing.compiled, timing.value) == ("compiled", False, pytest.approx(0.01))
    assert cost.minutes["setup"] == pytest.approx((30 + 3 + 40 + 50) / 60)
    assert cost.measured_share == 1
    families = [family.model_copy(update={"route": "eager"}) for family in PAIR.plan().families]
    eager = estimate(PAIR.plan().model_copy(update={"families": families}), profile)
    assert eager.minutes["gpu"] == pytest.approx(1.25 * cost.minutes["gpu"])
    assert eager.basis_shares(["gpu"])["estimated"] == 1


def test_a_compiled_timing_of_a_cpu_applies_only_where_compiling_is_pinned():
    run = on_two_t4s("compiled", card="CPU")
    run.receipt.lanes[0].device, run.receipt.lanes[0].cpu_seconds = "cpu", 150
    run.receipt.seconds.reading_cpu = 12
    assert list(calibrated(PAIR.catalog.profile, [run]).encoders) == [f"{COATNET}/compiled"]


def save(run, folder):
    folder.mkdir()
    (folder / "plan.json").write_text(run.plan.model_dump_json())
    (folder / "receipt.json").write_text(run.receipt.model_dump_json())
    return folder / "receipt.json"


def test_another_machine_does_not_replace_the_timings_from_kaggle(tmp_path):
    output, command = tmp_path / "profile.yaml", ["calibrate", PAIR.path, "-o", "profile.yaml"]
    result = kneec(*command, "--from", save(on_two_t4s(), tmp_path / "kaggle"), cwd=tmp_path)
    assert "profile.yaml" in result.stderr
    from_kaggle = output.read_text()
    assert yaml.safe_load(from_kaggle)["accelerator"]["gpus"] == 2
    elsewhere = ["--from", save(on_two_t4s(card="NVIDIA L40S"), tmp_path / "own")]
    for options in (elsewhere, ["--devices", "cpu"]):
        result = kneec(*command, *options, cwd=tmp_path)
        assert (result.returncode, output.read_text()) == (2, from_kaggle)
        assert "holds timings of Kaggle's machine" in result.stderr
    assert kneec(*command, *elsewhere, "--force", cwd=tmp_path).returncode == 0
    assert yaml.safe_load(output.read_text())["accelerator"] is None


@pytest.mark.parametrize(
    "fault", ["different machines", "did not finish", "another plan", "did not write it"]
)
def test_unfit_receipts_and_a_foreign_profile_are_refused(tmp_path, fault):
    second = on_two_t4s(card="Tesla P100" if fault == "different machines" else "Tesla T4")
    second.receipt.status = "failed" if fault == "did not finish" else "ok"
    second.receipt.plan += "0" * (fault == "another plan")
    output = tmp_path / "mine.yaml"
    if fault == "did not write it":
        output.write_text("mine")
    receipts = save(on_two_t4s(), tmp_path / "a"), save(second, tmp_path / "b")
    result = kneec("calibrate", PAIR.path, "--from", *receipts, "-o", output, cwd=tmp_path)
    assert (result.returncode, fault in result.stderr) == (2, True)
    assert not output.exists() or output.read_text() == "mine"


def test_calibrating_here_measures_every_encoder_and_input(zoo):
    spec = zoo.spec(["window", "slot", "own"])
    result = kneec("calibrate", spec, "--studies", 2, "--devices", "cpu", cwd=zoo.root)
    assert result.returncode == 0, result.stderr
    profile = yaml.safe_load((zoo.root / "profile.yaml").read_text())
    assert (profile["device"], profile["lanes"]) == ("cpu", 1)
    assert (len(profile["encoders"]), len(profile["inputs"])) == (3, 3)
    with (zoo.root / "catalog.yaml").open("a") as catalog:
        catalog.write("profile: profile.yaml\n")
    priced = load_spec(spec)
    assert all(line.measured for line in estimate(priced.plan(), priced.catalog.profile).lines)


def test_no_compile_leaves_the_compiler_out_of_a_run_of_any_length(monkeypatch):
    monkeypatch.setattr(Profile, "compiles", lambda profile, family: True)
    spec = load_spec(PAIR.path)
    assert {family.pinned_route for family in spec.plan().families} == {"compiled"}
    for try_compile in (True, False):
        plan = calibration_plan(spec, 10_000, try_compile=try_compile)
        assert {family.pinned_route for family in plan.families} == {None}
        assert (planned_images(plan, plan.families, 10_000) > 0) == try_compile
