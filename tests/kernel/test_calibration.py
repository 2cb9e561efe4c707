"""Receipts become a profile, and the profile prices plans."""

from pathlib import Path

import pytest
import yaml

from kneec.cost.estimate import estimate
from kneec.spec.spec import load_spec
from kneec.workflows.calibrate.calibration import Run, calibrated
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.plan.receipt import LaneRecord, Receipt, Seconds
from tests.support.kernels import kneec

PAIR = load_spec(Path(__file__).parents[2] / "specs/pair_prob.yaml")
COATNET = "coatnet_rmlp_2_rw_384@384"


def on_two_t4s(speedup=0.0, card="Tesla T4"):
    """20 studies at 10 ms a window, with 3 s more for each lane's first."""
    plan = task_plan(PAIR, "calibrate", 20)
    each = {"gated80": 5 * 78 * 0.01, "coupled64": 5 * 62 * 0.01}
    seconds = Seconds(
        start=30,
        aggregation=1,
        loading={"gated80": 20, "coupled64": 20},
        reading={"stack80": 20 * 0.5, "stack64": 20 * 0.1},
        computing={name: 20 * value + 3 for name, value in each.items()},
        computing_first={name: 2 * value + 3 for name, value in each.items()},
    )
    lane = LaneRecord(device="cuda:0", name=card, precision="fp16", threads=2, studies=10, busy_seconds=73)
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
        readers=2,
        cores=4,
        peak_host_bytes=8 * 2**30,
        reader_peak_host_bytes=2**29,
        compile_speedups=dict.fromkeys(each, speedup),
    )
    return Run(plan, receipt)


def test_a_receipt_prices_the_hidden_set_as_worked_by_hand():
    profile = calibrated(PAIR.catalog.profile, [on_two_t4s()])
    assert profile.encoders[COATNET].value == pytest.approx(0.01)
    cost = estimate(PAIR.plan(), profile)
    assert cost.minutes["gpu"] == pytest.approx(661 * 7 / 60)
    assert cost.minutes["setup"] == pytest.approx((30 + 3 + 40) / 60)
    assert cost.minutes["decode"] == pytest.approx(0.6 / 60)
    assert cost.host_gib == pytest.approx(8, rel=0.05)
    assert cost.measured_share > 0.99


@pytest.mark.parametrize(("speedup", "chosen"), [(0, False), (1.05, False), (1.25, True)])
def test_compiling_is_chosen_only_where_it_clearly_pays(speedup, chosen):
    timing = calibrated(PAIR.catalog.profile, [on_two_t4s(speedup)]).encoders[COATNET]
    assert (timing.compiled, timing.value) == (chosen, pytest.approx(0.008 if chosen else 0.01))


def save(run, folder):
    folder.mkdir()
    (folder / "plan.json").write_text(run.plan.model_dump_json())
    (folder / "receipt.json").write_text(run.receipt.model_dump_json())
    return folder / "receipt.json"


def test_the_choice_is_frozen_in_the_plan(tmp_path):
    receipt = save(on_two_t4s(1.5), tmp_path / "run")
    (tmp_path / "catalog.yaml").write_text(PAIR.catalog.path.read_text())
    (tmp_path / "pair_prob.yaml").write_text(PAIR.path.read_text())
    result = kneec("calibrate", "pair_prob.yaml", "--from", receipt, cwd=tmp_path)
    assert "profile: profile.yaml" in result.stderr
    (tmp_path / "catalog.yaml").write_text(PAIR.catalog.path.read_text() + "profile: profile.yaml\n")
    assert all(family.compiled for family in load_spec(tmp_path / "pair_prob.yaml").plan().families)
    assert not any(family.compiled for family in PAIR.plan().families)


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
