"""Following a version and judging what it left. One real run is replayed, and spoilt in many ways."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kneec.kaggle.waiting import WAITS
from kneec.spec.spec import load_spec
from kneec.workflows.results.discrepancies import discrepancies
from tests.kaggle.project import KERNEL, OUTPUT, SPEC, edit, editing_receipt, write_spec
from tests.support.kaggle_server.wire import answer, lose_request, refuse

DAMAGED_RECEIPTS = {
    "alpha/1 did not run": lambda r: r["members"].pop(),
    "extra/0 ran but is not in the plan": lambda r: r["members"].append({"name": "extra/0", "hashes": {}}),
    "alpha/0 loaded other weights": lambda r: r["members"][0].update(hashes=r["members"][1]["hashes"]),
    "alpha/0 predicted 2 of 3 studies": lambda r: r["members"][0].update(studies=2),
    "alpha/0 was given 2 or 3 windows, not 3": lambda r: r["members"][0].update(windows=[2, 3]),
    "the receipt counts 2 rows for 3 studies": lambda r: r.update(rows=2),
    "the receipt is for another plan": lambda r: r.update(plan="0" * 64),
    "stand-in weights": lambda r: r.update(stand_ins=["alpha/0"]),
    "out of memory": lambda r: r.update(status="failed", error="out of memory"),
    "no readable receipt.json": lambda r: r.update(format=2),
}
DAMAGED_ROWS = {
    "not have one row for each": lambda rows: [*rows[:-1], rows[1]],
    "other columns": lambda rows: [rows[0].replace("ACL", "PCL"), *rows[1:]],
    "missing or outside [0, 1]": lambda rows: [*rows[:-1], rows[-1].rpartition(",")[0] + ",nan"],
    "not a table of scores": lambda rows: [*rows[:-1], rows[-1] + "x"],
    "not the planned blend": lambda rows: [*rows[:-1], rows[-1].rpartition(",")[0] + ",1"],
}


def test_every_departure_from_the_plan_is_named(kneec):
    kneec(f"push {SPEC} --wait")
    plan, receipt, submission = load_spec(SPEC).plan(), OUTPUT / "receipt.json", OUTPUT / "submission.csv"
    assert discrepancies(plan, plan.sha256, OUTPUT) == []
    sound, rows = receipt.read_text(), submission.read_text().splitlines()
    for words, spoil in DAMAGED_RECEIPTS.items():
        spoil(fields := json.loads(sound))
        receipt.write_text(json.dumps(fields))
        [fault] = discrepancies(plan, plan.sha256, OUTPUT)
        assert words in fault
    receipt.write_text(sound)
    for words, spoil in DAMAGED_ROWS.items():
        submission.write_text("\n".join(spoil(rows)))
        [fault] = discrepancies(plan, plan.sha256, OUTPUT)
        assert words in fault


def test_the_submission_must_be_the_blend_of_all_members(kneec):
    kneec(f"push {SPEC} --wait")
    plan, path = load_spec(SPEC).plan(), OUTPUT / "members.npz"
    header, *rows = (OUTPUT / "submission.csv").read_text().splitlines()
    (OUTPUT / "submission.csv").write_text("\n".join([header, *reversed(rows)]))
    assert discrepancies(plan, plan.sha256, OUTPUT) == []

    arrays = dict(np.load(path))
    arrays["predictions"][1, :, 0] /= 2
    np.savez(path, **arrays)
    assert discrepancies(plan, plan.sha256, OUTPUT) == [
        "submission.csv is not the planned blend of members.npz in ACL"
    ]
    arrays["predictions"][1, 2] = np.nan
    np.savez(path, **arrays)
    assert discrepancies(plan, plan.sha256, OUTPUT) == ["members.npz lacks predictions of alpha/1"]
    path.write_bytes(path.read_bytes()[:100])
    assert discrepancies(plan, plan.sha256, OUTPUT) == ["the run left no readable members.npz"]


def test_a_complete_run_with_a_bad_receipt_is_never_submitted(server, kneec, ledger):
    server.kernels.edit = editing_receipt(DAMAGED_RECEIPTS["alpha/1 did not run"])
    assert "alpha/1 did not run" in kneec(f"push {SPEC} --submit --wait", 1).stderr
    assert "did not pass the checks of its run" in kneec("submit", 1).stderr
    assert ledger()[0].outcome == "failed" and not server.received("CreateCodeSubmission")


@pytest.mark.parametrize(
    ("state", "reason", "outcome"),
    [
        ("ERROR", "Your notebook ran out of memory", "failed"),
        ("CANCEL_ACKNOWLEDGED", "", "failed"),
        ("CANCEL_ACKNOWLEDGED", "It exceeded the max allowed execution duration", "timeout"),
    ],
)
def test_a_run_that_kaggle_ended_fails_whatever_its_receipt(server, kneec, ledger, state, reason, outcome):
    server.kernels.edit = lambda run: replace(run, state=state, reason=reason)
    assert (reason or "cancel acknowledged") in kneec(f"push {SPEC} --wait", 1).stderr
    assert ledger()[0].outcome == outcome and (OUTPUT / "log.txt").exists()


def test_it_follows_that_version_and_its_plan_not_the_newest(server, kneec, ledger):
    kneec(f"push {SPEC}")
    server.kernels.add_kernel(KERNEL, {"receipt.json": b"of a version saved on the kernel's page"})
    edit(SPEC, "prob", "no longer a spec")
    assert "first v1: passed" in kneec("status --wait").stdout


def test_only_this_runs_files_are_in_its_folder(server, kneec):
    kneec(f"push {SPEC} --wait")
    del server.kernels.kernels[KERNEL]
    files = {"../../escaped.txt": b"", "other.txt": b""}
    server.kernels.edit = lambda run: replace(run, files=files, state="ERROR")
    kneec(f"push {SPEC} --wait", 1)
    left = sorted(path.name for path in Path("runs").rglob("*") if path.is_file())
    assert left == ["log.txt", "plan.json"]


def test_a_folder_that_kneec_did_not_make_is_kept(kneec):
    OUTPUT.mkdir(parents=True)
    (OUTPUT / "submission.csv").write_text("mine")
    assert "kneec did not make it" in kneec(f"push {SPEC} --wait", 2).stderr
    assert (OUTPUT / "submission.csv").read_text() == "mine"


def test_late_outputs_unknown_states_and_many_pages_are_waited_out(server, kneec, ledger):
    server.page_size, server.kernels.waiting = 1, ["QUEUED", "A_NEWER_STATE", "RUNNING"]
    server.inject("GetKernelSessionStatus", refuse(404), refuse(403))
    server.inject("ListKernelSessionOutput", answer({}))
    assert "first v1: a newer state" in kneec(f"push {SPEC} --wait").stderr
    assert ledger()[0].outcome == "passed"


@pytest.mark.parametrize("fault", [lose_request, refuse(429)])
def test_waiting_outlasts_an_outage(server, kneec, monkeypatch, fault):
    monkeypatch.setattr(WAITS, "attempts", 2)
    server.inject("GetKernelSessionStatus", None, *[fault] * 5)
    assert "still trying" in kneec(f"push {SPEC} --wait").stderr


def test_another_machine_needs_only_the_committed_files(kneec):
    kneec(f"push {SPEC}")
    for _ in ("while it runs", "once it has passed"):
        for folder in (Path.home(), "build", "runs", "weights"):
            shutil.rmtree(folder, ignore_errors=True)
        assert "2 members, 3 rows" in kneec("status --wait").stdout


def test_a_deleted_kernel_is_reported_but_its_score_is_kept(server, kneec, impatient):
    server.submissions.waiting = []
    kneec(f"push {SPEC} --submit --wait")
    kneec(f"push {write_spec('second')}")
    server.kernels.kernels.clear()
    shutil.rmtree("runs")
    assert "the kernel was deleted" in kneec("status", 1).stderr
    assert "public score" in kneec("status first").stdout


def test_choosing_a_push(server, kneec):
    server.kernels.is_paused = True
    assert "records no push" in kneec("status", 2).stderr
    kneec(f"push {SPEC}")
    kneec(f"push {write_spec('second')}")
    assert "second v1" in kneec("status").stdout
    assert "first v1" in kneec(f"status {SPEC}").stdout
    assert "second" not in kneec("status first --all").stdout
    assert "did you mean 'first'" in kneec("status frist", 2).stderr
    assert "no such version" in kneec("status first --version 2", 2).stderr
