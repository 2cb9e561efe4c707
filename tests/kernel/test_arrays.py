"""A team's own pipeline of any arrays, through the commands and the rendered kernel."""

import csv
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from kneec import load_catalog
from kneec.cost.estimate import estimate
from kneec.spec.catalog import built_in_profile
from kneec.workflows.calibrate.calibration import calibrated
from kneec.workflows.calibrate.runs import FinishedRun
from kneec.workflows.results.discrepancies import discrepancies
from kneec.workflows.results.receipts import read_receipt
from kneec_runtime.local import __main__ as local
from kneec_runtime.local import phantom
from tests.support.pipeline_project import VOLUME_STEP, Pipeline
from tests.support.small_catalog import command

BUILT_IN = {"encoder": "test_resnet", "head": "window_attention", "resolution": 32, "source": "mine"}


@pytest.fixture(scope="module", autouse=True)
def jobs_in_this_process():
    def run_job(job):
        return getattr(local, job.kind)(job)

    with pytest.MonkeyPatch.context() as patch:
        for module in ("lock.update", "run.workspace", "run.local"):
            patch.setattr(f"kneec.workflows.{module}.run_job", run_job)
        write = phantom.write_phantoms
        patch.setattr(
            phantom, "write_phantoms", lambda *given, **keys: write(*given, **{"scale": 0.1} | keys)
        )
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, jobs_in_this_process):
    """A locked run on four studies, the last of which has lost its files."""
    team = Pipeline(tmp_path_factory.mktemp("team")).train()
    team.spec["max_failed"] = 0.25
    data, labels = team.write().write_studies(4)
    locking = team.lock("--data", data)
    assert locking.exit_code == 0, locking.output
    shutil.rmtree(data / "test_series" / list(labels)[-1])
    output = team.path / "run"
    running = command("run", team.spec_path, "--data", data, "--devices", "cpu", "-o", output)
    assert running.exit_code == 0, running.output
    return SimpleNamespace(team=team, studies=list(labels), output=output, log=running.output)


@torch.no_grad()
def own_prediction(team, uid, family, fold, split="test"):
    images, planes, cropped = team.own_arrays(uid, split)
    net = team.modules()[1].Net(6)
    net.load_state_dict(torch.load(team.path / f"weights/fold{fold}.pt")["model"])
    return net(cropped if family == "cropped" else images, planes).sigmoid().numpy()


def test_each_member_matches_the_team_s_code_although_its_model_works_in_place(finished):
    with np.load(finished.output / "members.npz") as saved:
        members, predictions = saved["members"].tolist(), saved["predictions"]
    assert members == ["cropped/0", "cropped/1", "whole/0", "whole/1"]
    for member, values in zip(members, predictions, strict=True):
        expected = [own_prediction(finished.team, uid, *member.split("/")) for uid in finished.studies[:3]]
        np.testing.assert_allclose(values[:3], expected, atol=1e-6)
    assert np.abs(predictions[0, :3] - predictions[2, :3]).max() > 1e-3


def test_an_exception_fails_its_study_and_shows_the_team_s_line(finished):
    assert list(read_receipt(finished.output).damage.failed) == finished.studies[3:]
    assert 'File "teamsrc/data.py", line 8' in finished.log


def test_the_receipt_proves_the_step(finished, tmp_path):
    plan, receipt = finished.team.plan(), read_receipt(finished.output)
    (step,) = receipt.steps
    assert (step.name, step.studies) == ("input:joint/0", 3)
    assert discrepancies(plan, plan.sha256, finished.output) == []
    step.hashes["locator.pt"] = "0" * 64
    copy = shutil.copytree(finished.output, tmp_path / "run")
    (copy / "receipt.json").write_text(receipt.model_dump_json())
    assert discrepancies(plan, plan.sha256, copy) == ["input:joint/0 loaded other weights than those locked"]


def test_calibration_times_the_recipe_the_step_and_each_family(finished):
    plan = finished.team.plan()
    run = FinishedRun(plan, read_receipt(finished.output))
    profile = calibrated(built_in_profile(), [run])
    charged = {line.cause: line.minutes for line in estimate(plan, profile, 60).lines if line.term == "gpu"}
    assert len(profile.inputs) == 1 and len(profile.encoders) == 3
    assert charged == pytest.approx(run.steady_seconds, rel=0.01)


def test_the_preview_draws_the_recipe_s_arrays_and_the_step_s(finished, tmp_path):
    def height(families):
        spec = finished.team.path / "drawn.yaml"
        spec.write_text(f"families: {families}\nreducer: prob")
        result = command("run", spec, "--data", finished.team.path / "data", "--preview", "-o", tmp_path)
        picture = cv2.imread(result.stdout.strip(), cv2.IMREAD_GRAYSCALE)
        assert len(np.unique(picture[-130:-30])) > 50
        return len(picture)

    assert height(["cropped"]) > height(["whole"]) + 112


def test_oof_tables_hold_each_study_s_own_fold(tmp_path):
    team = Pipeline(tmp_path).train()
    data, labels = team.write_studies(2, "train")
    (tmp_path / "folds.csv").write_text("StudyInstanceUID,fold\n{},0\n{},1\n".format(*labels))
    team.others["study_folds"] = "folds.csv"
    team.families = {"cropped": team.families["cropped"] | {"trained_on": "folds.csv", "oof": "oof.csv"}}
    result = command(
        "run", team.write().spec_path, "--data", data, "--oof", "--devices", "cpu", "-o", tmp_path / "run"
    )
    assert result.exit_code == 0, result.output
    findings = load_catalog(team.catalog_path).competition.findings
    with (tmp_path / "oof.csv").open() as file:
        rows = {
            row["StudyInstanceUID"]: [float(row[name]) for name in findings] for row in csv.DictReader(file)
        }
    for fold, uid in enumerate(labels):
        np.testing.assert_allclose(rows[uid], own_prediction(team, uid, "cropped", fold, "train"), atol=1e-5)
    assert "OOF table is now refused" not in team.lock("--data", data).output
    accepted = team.train_locator(seed=5).lock("--data", data, "--accept-geometry", "cropped")
    assert "OOF table is now refused, as it was made before a change of geometry" in accepted.output


def test_a_chain_of_steps_before_a_built_in_head_runs_on_stand_ins(tmp_path):
    team = Pipeline(tmp_path)
    team.inputs["volume"] = VOLUME_STEP
    team.families["built_in"] = BUILT_IN | {"input": "volume", "checkpoints": "net.pt"}
    result = command(
        "run", team.write().spec_path, "--synthetic", 3, "--devices", "cpu", "-o", tmp_path / "run"
    )
    assert result.exit_code == 0, result.output
    receipt = read_receipt(tmp_path / "run")
    assert {step.name: step.studies for step in receipt.steps} == {"input:joint/0": 3, "input:volume/0": 3}
    assert receipt.rows == 3 and len(receipt.stand_ins) == 7 and not receipt.damage.degraded
