"""`kneec verify --kaggle`."""

from dataclasses import replace
from pathlib import Path

from tests.kaggle.project import KERNEL, SPEC, suggested


def test_verify_runs_on_kaggle_once_and_a_failed_run_can_be_repeated(server, kneec, ledger):
    kneec(f"push {SPEC} --rehearse 4 --oof --wait")
    server.kernels.edit = lambda run: replace(run, state="ERROR")
    said = kneec(f"verify {SPEC} --kaggle --family alpha", 1).stderr
    server.kernels.edit = lambda run: run
    command = suggested(said, "verify")
    assert command.endswith("--kaggle --family alpha")
    assert "reproduces 1 of 1 table, on 4 studies" in kneec(command).stdout
    Path("catalog.verified").unlink()
    assert "Verified: alpha." in kneec(command).stdout
    assert [(entry.kernel, entry.outcome) for entry in ledger()[1:]] == [
        (f"{KERNEL}-verify", "failed"),
        (f"{KERNEL}-verify", "passed"),
    ]
    assert f"kneec {command}" in kneec("status").stdout
    assert "cannot be submitted" in kneec("submit", 2).stderr
    assert "verified: alpha" in kneec(f"push {SPEC}").stderr


def test_one_members_run_uploads_the_dataset_that_the_whole_family_will_need(server, kneec):
    kneec(f"push {SPEC} --rehearse 4 --oof --wait")
    Path("oof/alpha.csv").rename("theirs.csv")
    Path("other.yaml").write_text("families: [beta]\nreducer: prob\n")
    server.kernels.edit = lambda run: replace(run, state="ERROR")
    kneec("verify other.yaml --kaggle --against theirs.csv --as beta/1", 1)
    assert len(server.received("Upload")) == 4
