"""`kneec run`, as a user calls it."""

import csv
import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from kneec.workflows.run.workspace import default_devices
from kneec_runtime.local.phantom import write_phantoms
from tests.support.kernels import kneec
from tests.support.oracle_runs import Oracle


def refusal(spec, *arguments, status=2):
    result = kneec("run", spec, *arguments, cwd=Path(spec).parent)
    assert result.returncode == status, result.stderr
    return result.stderr


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_training_studies(zoo, count):
    labels = write_phantoms(zoo.data, zoo.plan().competition, count, split="train", scale=0.1)
    folds = {uid: index % 2 for index, uid in enumerate(labels)}
    write_folds(zoo.root / "folds.csv", folds)
    return folds


def write_folds(path, folds):
    path.write_text("".join(f"{uid},{fold}\n" for uid, fold in {"StudyInstanceUID": "fold", **folds}.items()))


def edit_catalog(zoo, old, new):
    path = zoo.root / "catalog.yaml"
    path.write_text(path.read_text().replace(old, new))


def test_it_runs_on_a_data_folder_with_any_name(zoo):
    data = zoo.data.rename(zoo.root / "données du genou")
    zoo.data = data
    result = kneec("run", zoo.spec(), "--data", data, "--devices", "cpu", cwd=zoo.root)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("runs/trial/submission.csv: 4 rows from 2 members")
    assert "4/4 studies" in result.stderr
    with (zoo.root / "runs/trial/submission.csv").open() as file:
        _, (uid, *scores), *_ = csv.reader(file)
    expected = np.mean(list(Oracle(zoo, zoo.plan()).members(uid).values()), axis=0)
    np.testing.assert_allclose(np.array(scores, float), expected, atol=1e-3)


@pytest.mark.parametrize(("studies", "devices"), [(1, "cpu"), (3, "cpu,cpu"), (None, "cpu,cpu")])
def test_no_lane_is_loaded_only_to_stay_idle(studies, devices, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert default_devices(studies) == devices


def test_stand_ins_are_marked_and_touch_neither_weights_nor_builds(zoo):
    (zoo.weights / "window1.pt").unlink()
    before = snapshot(zoo.weights)
    result = kneec("run", zoo.spec(), "--synthetic", 1, "--devices", "cpu", cwd=zoo.root)
    assert "SYNTHETIC studies, 1 stand-in member" in result.stdout, result.stderr
    receipt = json.loads((zoo.root / "runs/trial-synthetic/receipt.json").read_text())
    assert (receipt["synthetic"], receipt["stand_ins"]) == (True, ["window/1"])
    assert snapshot(zoo.weights) == before
    assert not (zoo.root / "build").exists()


def test_real_data_never_gets_stand_ins(zoo):
    edit_catalog(zoo, "dataset: knee-weights, ", "")
    (zoo.weights / "window1.pt").unlink()
    assert "does not exist, and is needed by window/1" in refusal(
        zoo.spec(), "--data", zoo.data, "-o", zoo.root / "out", status=1
    )


def test_a_folder_without_the_tables_is_refused(zoo):
    assert "has no test_series.csv" in refusal(zoo.spec(), "--data", zoo.weights, "-o", zoo.root / "out")


def test_someone_elses_submission_is_kept(zoo):
    (zoo.root / "submission.csv").write_text("mine")
    assert "--force" in refusal(zoo.spec(), "--data", zoo.data, "-o", zoo.root)
    assert (zoo.root / "submission.csv").read_text() == "mine"


def test_the_preview_shows_every_input_and_needs_no_weights(zoo):
    spec = zoo.spec("all")
    for path in zoo.weights.iterdir():
        path.unlink()
    result = kneec("run", spec, "--data", zoo.data, "--preview", cwd=zoo.root)
    picture = cv2.imread(str(zoo.root / result.stdout.strip()))
    assert picture.shape[0] > 15 * 112
    assert picture.std() > 10


def test_oof_uses_only_the_member_that_held_a_study_out_and_resumes(zoo):
    folds = with_training_studies(zoo, 60)
    arguments = ["run", str(zoo.spec()), "--data", str(zoo.data), "--oof", "--devices", "cpu"]
    command = [sys.executable, "-m", "kneec", *arguments]
    # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
    allow_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=zoo.root, stderr=subprocess.PIPE, text=True, preexec_fn=allow_interrupt
    ) as first:
        next(line for line in first.stderr if "3/60 studies" in line)
        first.send_signal(signal.SIGINT)
        assert "Traceback" not in first.stderr.read()
    assert first.returncode != 0
    assert not (zoo.root / "oof").exists()

    second = kneec(*arguments, cwd=zoo.root)
    assert second.returncode == 0, second.stderr
    receipt = json.loads((zoo.root / "runs/trial-oof/receipt.json").read_text())
    assert 3 <= receipt["resumed"] == 60 - receipt["lanes"][0]["studies"]
    assert [member["studies"] for member in receipt["members"]] == [30, 30]
    with (zoo.root / "oof/window.csv").open() as file:
        _, *rows = csv.reader(file)
    assert {uid: int(fold) for uid, *_, fold in rows} == folds
    oracle = Oracle(zoo, zoo.plan())
    for uid, *scores, fold in rows[:4] + rows[-4:]:
        expected = oracle.members(uid, "train")[f"window/{fold}"]
        np.testing.assert_allclose(np.array(scores, float), expected, atol=1e-3)
    assert "--force" in refusal(*arguments[1:], "-o", zoo.root / "again")


@pytest.mark.parametrize(
    ("trained_on", "message"),
    [("", "window has no `trained_on`"), ("trained_on: other.csv", "window was trained on another split")],
)
def test_oof_refuses_a_family_that_may_have_seen_the_studies(zoo, trained_on, message):
    folds = with_training_studies(zoo, 2)
    write_folds(zoo.root / "other.csv", {uid: 1 - fold for uid, fold in folds.items()})
    edit_catalog(zoo, "trained_on: folds.csv", trained_on)
    assert message in refusal(zoo.spec(), "--data", zoo.data, "--oof")
