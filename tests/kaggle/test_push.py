"""What a push sends, what stops it beforehand, and what it makes of Kaggle's reply. No kernel runs here."""

import json
import shutil
from pathlib import Path

import pytest

from kneec.render.kernel import SIGNATURE
from tests.kaggle.project import KERNEL, SPEC, edit, suggested, write_spec
from tests.support.kaggle_server.server import USER
from tests.support.kaggle_server.wire import after_acting, answer, refuse

WRITES = ("StartBlobUpload", "Upload", "CreateDataset", "SaveKernel", "CreateCodeSubmission")


@pytest.fixture(autouse=True)
def paused(server):
    server.kernels.is_paused = True


def nothing_was_sent(server):
    return not any(server.received(name) for name in WRITES)


def test_the_kernel_is_private_offline_and_on_two_t4s(server, kneec):
    kneec(f"push {SPEC}")
    settings = server.kernels.kernels[KERNEL].versions[0].settings
    assert (settings["isPrivate"], settings["enableInternet"]) == (True, False)
    assert (settings["enableGpu"], settings["machineShape"]) == (True, "NvidiaTeslaT4")
    assert (settings["kernelType"], settings["language"]) == ("script", "python")
    assert settings["competitionDataSources"] == ["rsna-knee-abnormality-detection"]
    assert settings["datasetDataSources"] == list(server.sources.datasets)
    assert "dockerImage" not in settings


def test_another_image_is_another_build(server, kneec):
    image = "example.invalid/python@sha256:" + "0" * 64
    kneec(f"push {SPEC}")
    Path("ledger.jsonl").unlink()
    kneec(f"push {SPEC} --image {image}")
    kneec(f"push {SPEC} --image {image}")
    assert [version.settings.get("dockerImage") for version in server.kernels.versions] == [None, image]


def test_a_dry_run_lists_what_a_push_then_sends_and_asks_nothing(server, kneec, monkeypatch):
    with monkeypatch.context() as signed_out:
        signed_out.delenv("KAGGLE_KEY")
        text = kneec(f"push {SPEC} --dry-run").stdout
        shown = json.loads(kneec(f"push {SPEC} --dry-run --format json").stdout)
    assert "weights/alpha_f1.safetensors" in text and "private, no internet, two T4s" in text
    assert server.requests == [] and not Path("ledger.jsonl").exists()

    kneec(f"push {SPEC}")
    sent = {blob.name: blob.size for blob in server.storage.blobs.values()}
    assert {file["file"]: file["size"] for file in shown["files"]} == sent
    assert shown["script_bytes"] == len(server.kernels.versions[0].settings["text"])


def test_without_a_spec_it_takes_the_only_build_or_lists_the_choices(server, kneec):
    assert "nothing is built" in kneec("push", 2).stderr
    kneec(f"build {SPEC}")
    kneec("push")
    assert list(server.kernels.kernels) == [KERNEL]
    kneec(f"build {write_spec('second')}")
    choices = kneec("push", 2).stderr
    assert "kneec push first.yaml" in choices and "kneec push second.yaml" in choices


def test_no_account_and_no_lock_are_reported_together(server, kneec, monkeypatch):
    monkeypatch.delenv("KAGGLE_KEY")
    edit("catalog.yaml", "alpha_f{fold}.safetensors", "newer_f{fold}.safetensors\n    seconds_per_study: 0.1")
    result = kneec(f"push {SPEC}", 1)
    assert "kaggle auth login" in result.stderr and f"kneec lock {SPEC}" in result.stderr
    assert result.stdout == "" and server.requests == []
    assert "a push would stop" in kneec(f"push {SPEC} --dry-run").stderr


def test_weights_that_differ_from_the_lock_stop_every_upload(server, kneec):
    shutil.copy("weights/gamma_f0.safetensors", "weights/gamma_f1.safetensors")
    Path("weights/gamma_f0.safetensors").unlink()
    said = kneec(f"push {write_spec('second', 'alpha, gamma')}", 1).stderr
    assert "gamma_f0.safetensors is missing" in said and "gamma_f1.safetensors has changed" in said
    assert "kneec lock second.yaml" in said and nothing_was_sent(server)


def test_a_retrained_checkpoint_is_not_passed_over_for_the_one_on_kaggle(server, kneec):
    kneec(f"push {SPEC}")
    shutil.copy("weights/gamma_f1.safetensors", "weights/alpha_f1.safetensors")
    assert "alpha_f1.safetensors has changed" in kneec(f"push {SPEC} --submit", 1).stderr
    assert not server.submissions.made
    Path("weights/alpha_f1.safetensors").unlink()
    assert "nothing is sent" in kneec(f"push {SPEC}").stderr


def test_a_spent_quota_stops_the_upload_too(server, kneec):
    server.kernels.used_seconds = server.kernels.allowed_seconds - 6
    said = kneec(f"push {SPEC}", 1).stderr
    assert "0.1 are left" in said and "Saturday 05 January" in said and nothing_was_sent(server)


def test_a_ledger_that_cannot_be_read_stops_the_push(server, kneec):
    Path("ledger.jsonl").write_text("<<<<<<< HEAD\n")
    assert "merge conflict" in kneec(f"push {SPEC}", 2).stderr
    assert nothing_was_sent(server)


def test_an_unchanged_build_is_not_sent_again_even_with_no_quota_left(server, kneec, ledger):
    kneec(f"push {SPEC}")
    server.requests.clear()
    server.kernels.used_seconds = server.kernels.allowed_seconds
    assert "unchanged since first v1" in kneec(f"push {SPEC}").stderr
    assert "unchanged since first v1" in kneec(f"push {SPEC} --again").stderr, "it is still running"
    assert nothing_was_sent(server) and len(ledger()) == 1


def test_a_build_that_was_pushed_from_elsewhere_is_recognised(server, kneec, ledger):
    kneec(f"push {SPEC}")
    Path("ledger.jsonl").unlink()
    assert "already has this build as version 1" in kneec(f"push {SPEC}").stderr
    assert len(server.kernels.versions) == 1 and ledger()[0].version == 1


def test_going_back_to_an_earlier_build_goes_back_to_its_version(server, kneec):
    kneec(f"push {SPEC}")
    edit(SPEC, "prob", "rank")
    assert "as version 2" in kneec(f"push {SPEC}").stderr
    edit(SPEC, "rank", "prob")
    assert "unchanged since first v1" in kneec(f"push {SPEC}").stderr
    assert "first v1: running" in kneec("status").stdout


def test_a_version_of_a_deleted_kernel_is_not_taken_for_its_namesake(server, kneec):
    kneec(f"push {SPEC}")
    del server.kernels.kernels[KERNEL]
    for _ in range(2):
        server.kernels.add_kernel(KERNEL, {}, script=f"{SIGNATURE} Another build.")
    assert "as version 3" in kneec(f"push {SPEC}").stderr


def test_a_third_run_is_refused_inside_an_http_200(server, kneec, ledger):
    kneec(f"push {SPEC}")
    kneec(f"push {write_spec('second')}")
    said = kneec(f"push {write_spec('third')}", 1).stderr
    assert "Maximum batch GPU session count of 2" in said and "`kneec status first --wait`" in said
    assert [entry.outcome for entry in ledger()] == ["running", "running", "unsent"]
    del server.kernels.kernels[KERNEL]
    assert "as version 1" in kneec("push third.yaml").stderr


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (refuse(400, "The kernel source must be less than 1 megabytes"), "less than 1 megabytes"),
        (refuse(403, "Permission denied"), "403: Permission denied"),
        (refuse(409, "Conflict"), "set another `name`"),
        (refuse(500, "Internal error"), "500: Internal error"),
        (answer({"code": 400, "message": "Not phone verified"}), "400: Not phone verified"),
        (answer({"ref": KERNEL}), "names no version"),
        (answer({"invalidModelSources": ["some/model/pytorch/base/1"]}), "some/model/pytorch/base/1"),
    ],
)
def test_a_failed_push_exits_1_with_the_reason_and_is_not_resent(
    server, kneec, ledger, impatient, fault, words
):
    server.inject("SaveKernel", fault)
    assert words in kneec(f"push {SPEC}", 1).stderr
    assert len(server.received("SaveKernel")) == 1 and ledger()[0].outcome == "unsent"


@pytest.mark.parametrize("kind", ["Competition", "Dataset", "Kernel", "Model"])
def test_a_version_that_lacks_a_source_is_a_failure(server, kneec, ledger, kind):
    reply = {"versionNumber": 1, f"invalid{kind}Sources": ["the-source"]}
    server.inject("SaveKernel", answer(reply))
    assert "started version 1 without the-source" in kneec(f"push {SPEC} --submit", 1).stderr
    assert ledger()[0].outcome == "failed" and not server.received("CreateCodeSubmission")


def test_rules_that_are_not_accepted_need_another_run(server, kneec):
    server.kernels.unmountable = {server.data.competition.slug}
    assert "accept the competition's rules" in kneec(f"push {SPEC}", 1).stderr
    server.kernels.unmountable = set()
    assert "kneec push --again" in kneec(f"push {SPEC}", 1).stderr
    assert "as version 2" in kneec(f"push {SPEC} --again").stderr


def test_the_advice_at_the_limit_follows_a_run_that_holds_a_place(server, kneec):
    Path("catalog.yaml").rename("models.yaml")
    Path("catalog.lock").rename("models.lock")
    for name in ("ended", "occupied", "other", "refused"):
        write_spec(name, more="catalog: models.yaml")
    kneec("push ended.yaml -o elsewhere")
    server.kernels.kernels[f"{USER}/ended"].versions.clear()
    server.kernels.add_kernel(f"{USER}/ended", {})
    kneec("push occupied.yaml -o elsewhere")
    kneec("push other.yaml -o elsewhere")
    advice = suggested(kneec("push refused.yaml -o elsewhere", 1).stderr, "status")
    assert "occupied v1: running" in kneec(advice.replace(" --wait", "")).stdout and "--wait" in advice


@pytest.mark.parametrize("fault", [refuse(400), refuse(403), refuse(409), answer({"error": "Try later"})])
def test_a_refusal_that_still_made_a_version_is_followed(server, kneec, ledger, fault):
    server.inject("SaveKernel", after_acting(fault))
    assert "it arrived as version 1" in kneec(f"push {SPEC}").stderr
    assert [(entry.outcome, entry.version) for entry in ledger()] == [("running", 1)]


def test_a_temporary_403_causes_no_second_upload_or_version(server, kneec):
    kneec(f"push {SPEC}")
    server.requests.clear()
    server.inject("GetDataset", refuse(403))
    server.inject("GetKernel", None, None, *[refuse(403)] * 3)
    assert "unchanged since first v1" in kneec(f"push {SPEC}").stderr
    assert nothing_was_sent(server)


def test_only_the_catalogs_owner_can_upload_its_weights(server, kneec):
    edit("catalog.yaml", "inputs:", "owner: other-account\ninputs:")
    assert f"{USER} cannot upload to other-account" in kneec(f"push {SPEC}", 1).stderr
    assert nothing_was_sent(server)
    edit("catalog.yaml", "other-account", USER.upper())
    kneec(f"push {SPEC}")
    assert len(server.kernels.versions[0].mounted) == 2


def test_a_trial_says_so(kneec, ledger):
    assert "TRIAL" in kneec(f"push {write_spec('risky', more='trial: true')}").stdout
    assert ledger()[0].trial and "TRIAL" in kneec("status --all").stdout
