"""Commands from start to end, in which the server executes what was pushed."""

import csv
import io
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from kneec.spec.spec import load_spec
from tests.kaggle.project import KERNEL, OUTPUT, SPEC, edit, suggested, weights


def table(content):
    _, *rows = csv.reader(io.StringIO(content.decode()))
    return {row[0]: [float(cell) for cell in row[1:]] for row in rows}


def test_push_submit_wait_ends_in_the_score_of_the_kernels_own_output(server, kneec, ledger):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], check=True)

    result = kneec(f"push {SPEC} --submit --wait")

    [submission], [entry] = server.submissions.made, ledger()
    predicted, labels = table(submission.run.result().files["submission.csv"]), server.data.labels
    scores, truth = (np.array([rows[study] for study in labels]).T for rows in (predicted, labels))
    expected = np.mean([roc_auc_score(t, s) for t, s in zip(truth, scores, strict=True) if t.std()])
    assert entry.public_score == pytest.approx(expected, abs=1e-5)
    assert entry.public_score > 0.9, "only the uploaded weights can read the planted marks"
    assert f"first v1: public score {entry.public_score:g}" in result.stdout
    assert "planned, 1,322 studies" in result.stdout and "measured, 3 studies" in result.stdout

    assert (entry.outcome, entry.kernel, entry.version) == ("scored", KERNEL, 1)
    assert entry.plan == load_spec(SPEC).plan().sha256
    assert entry.commit == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert entry.planned_minutes == pytest.approx(
        json.loads(kneec(f"plan {SPEC} --format json").stdout)["minutes"]["total"], abs=0.01
    )
    assert entry.measured_studies == 3
    assert entry.result_minutes is not None and not entry.result_late

    [version], [dataset] = server.kernels.versions, server.sources.datasets.values()
    assert version.settings["text"] == Path("build/first/kernel.py").read_text()
    assert dataset.is_private and dataset.versions == [weights("alpha*")]
    assert len(table((OUTPUT / "submission.csv").read_bytes())) == 3
    assert "with predictions for 3 studies" in (OUTPUT / "log.txt").read_text()


def test_the_steps_one_by_one_and_only_submit_spends_a_submission(server, kneec, ledger):
    assert "kneec status first --wait" in kneec(f"push {SPEC}").stdout
    assert "kneec submit first --wait" in kneec("status --wait").stdout
    kneec("push --wait")
    assert server.submissions.made == []
    assert "scoring" in kneec("submit").stdout
    shown = json.loads(kneec("status --wait --format json").stdout)
    assert (shown["format"], shown["outcome"], shown["receipt"]["rows"]) == (1, "scored", 3)
    assert len(ledger()) == len(server.kernels.versions) == len(server.submissions.made) == 1


def test_a_rehearsal_has_its_own_slug_feeds_the_profile_and_cannot_be_submitted(server, kneec, ledger):
    result = kneec(f"push {SPEC} --rehearse 4 --wait")
    assert list(server.kernels.kernels) == [f"{KERNEL}-rehearse"]
    assert ledger()[0].measured_studies == 4

    advice = next(line for line in result.stdout.splitlines() if line.startswith("next"))
    kneec(advice.partition("kneec ")[2])
    assert yaml.safe_load(Path("profile.yaml").read_text())["device"] == "cpu"

    assert "cannot be submitted" in kneec("submit", 2).stderr
    assert "cannot be submitted" in kneec(f"push {SPEC} --rehearse 4 --submit", 2).stderr
    assert server.received("CreateCodeSubmission") == []


def test_an_oof_rehearsal_brings_back_each_studys_held_out_prediction(server, kneec, ledger):
    assert "oof/alpha.csv" in kneec(f"push {SPEC} --rehearse 4 --oof --wait").stderr
    oof, folds = table(Path("oof/alpha.csv").read_bytes()), table(Path("folds.csv").read_bytes())
    assert list(oof) == list(folds)[:4]
    members = np.load("runs/kaggle/first-oof/v1/members.npz")
    for column, study in enumerate(members["studies"]):
        *scores, fold = oof[study]
        assert [fold] == folds[study]
        assert scores == pytest.approx(members["predictions"][int(fold), column])

    Path("oof/alpha.csv").write_text("edited by its owner")
    kneec("status")
    assert "will not overwrite oof/alpha.csv" in kneec(f"push {SPEC} --rehearse 4 --oof", 2).stderr
    assert Path("oof/alpha.csv").read_text() == "edited by its owner"
    kneec("status --force")
    assert table(Path("oof/alpha.csv").read_bytes()) == oof


def test_a_repeated_oof_push_writes_its_table_again_but_over_no_other(server, kneec):
    command, path = f"push {SPEC} --rehearse 4 --oof --wait", Path("oof/alpha.csv")
    kneec(command)
    written = path.read_bytes()
    kneec(command)
    path.unlink()
    kneec(command)
    assert path.read_bytes() == written
    path.unlink()
    Path("runs/kaggle/first-oof/v1/oof_alpha.csv").unlink()
    kneec(command)
    assert path.read_bytes() == written and len(server.kernels.versions) == 1
    assert "will not overwrite" in kneec(f"push {SPEC} --rehearse 2 --oof", 2).stderr

    # The folds are drawn again after the table was recorded with them.
    edit("folds.csv", ",0\n", ",1\n")
    assert "is not the split that alpha's weights were locked with" in kneec(f"{command} --force", 2).stderr
    assert len(server.kernels.versions) == 1


def test_a_calibration_that_failed_can_be_run_again(server, kneec, ledger):
    server.kernels.edit = lambda run: replace(run, state="ERROR")
    said = kneec(f"calibrate {SPEC} --kaggle --studies 4", 1).stderr
    server.kernels.edit = lambda run: run
    kneec(suggested(said, "calibrate"))
    assert [entry.outcome for entry in ledger()] == ["failed", "passed"]


def test_oof_tables_stay_out_of_a_catalog_that_has_changed_meanwhile(server, kneec):
    kneec(f"push {SPEC} --rehearse 4 --oof")
    edit("catalog.yaml", "windows: 3", "windows: 4")
    assert "tables stay in runs/kaggle/first-oof/v1" in kneec("status --wait", 1).stderr
    assert not Path("oof").exists()


def test_calibrate_runs_on_kaggle(server, kneec, ledger):
    result = kneec(f"calibrate {SPEC} --kaggle --studies 4")
    [entry] = ledger()
    assert (entry.kernel, entry.task, entry.outcome) == (f"{KERNEL}-calibrate", "calibrate", "passed")
    assert "first takes" in result.stdout
    assert yaml.safe_load(Path("profile.yaml").read_text())["device"] == "cpu"
    assert server.submissions.made == []
