"""What may spend a submission, and what becomes of its result."""

from pathlib import Path

import pytest

from tests.kaggle.project import KERNEL, SPEC, edit, use_source, weights, write_spec
from tests.support.kaggle_server.wire import after_acting, answer, lose_reply, refuse


@pytest.fixture
def passed(kneec):
    kneec(f"push {SPEC} --wait")


def test_a_run_that_has_not_ended_is_submitted_only_after_waiting(server, kneec, ledger):
    server.kernels.waiting = ["QUEUED"] * 3
    kneec(f"push {SPEC}")
    assert "kneec submit first --wait" in kneec("submit", 1).stderr
    assert not server.received("CreateCodeSubmission")
    kneec("submit --wait")
    assert ledger()[0].outcome == "scored"


def test_a_version_is_submitted_once_even_by_a_ledger_that_has_not_seen_it(server, kneec, ledger, passed):
    before = Path("ledger.jsonl").read_bytes()
    kneec("submit --wait")
    assert "already submitted" in kneec("submit").stderr
    Path("ledger.jsonl").write_bytes(before)
    for number in range(4):
        server.submissions.add(f"made by hand, {number}")
    assert "already submitted" in kneec("submit").stderr
    assert len(server.received("CreateCodeSubmission")) == 1
    assert ledger()[0].submission == server.submissions.made[0].ref and ledger()[0].result_late


def test_submit_without_wait_does_not_wait_for_a_score_when_repeated(server, kneec, ledger):
    server.submissions.waiting = ["PENDING"] * 5
    for _ in range(2):
        kneec(f"push {SPEC} --submit")
    assert ledger()[0].outcome == "scoring" and len(server.submissions.made) == 1


def test_again_runs_and_submits_a_new_version(server, kneec, ledger):
    kneec(f"push {SPEC} --submit --wait")
    kneec(f"push {SPEC} --submit --wait --again")
    assert [(entry.version, entry.outcome) for entry in ledger()] == [(1, "scored"), (2, "scored")]


@pytest.mark.parametrize("change", ["new version", "deleted", "made anew"])
def test_a_source_that_changed_since_the_push_stops_the_submission(server, kneec, passed, change):
    [(reference, dataset)] = server.sources.datasets.items()
    if change != "new version":
        del server.sources.datasets[reference]
    if change != "deleted":
        server.sources.add_dataset(reference, dataset.versions[0], private=True)
    assert f"the dataset {reference} has" in kneec("submit", 1).stderr
    assert not server.received("CreateCodeSubmission")
    assert "first v2: public score" in kneec("push --submit --wait").stdout


def test_other_weights_of_the_same_size_fail_in_the_kernel_and_cost_no_submission(server, kneec):
    use_source("dataset: other/knee-v1")
    retrained = {name.replace("gamma", "alpha"): content for name, content in weights("gamma*").items()}
    for files in (weights("alpha*"), retrained):
        server.sources.add_dataset("other/knee-v1", files)
    said = kneec(f"push {SPEC} --submit --wait", 1).stderr
    assert "alpha_f0.safetensors" in said and "runs/kaggle/first/v1/log.txt" in said
    assert not server.received("CreateCodeSubmission")


def test_a_kernel_that_was_made_anew_is_not_submitted(server, kneec, passed):
    del server.kernels.kernels[KERNEL]
    for _ in range(2):
        server.kernels.add_kernel(KERNEL, {"submission.csv": b""}, script="another script")
    assert "no longer has the version of first v1" in kneec("submit", 1).stderr


def test_an_edited_spec_needs_the_version_to_be_named(server, kneec, passed):
    edit(SPEC, "prob", "rank")
    assert "kneec submit first --version 1" in kneec("submit", 1).stderr
    kneec("submit first --version 1")
    assert len(server.submissions.made) == 1


def test_it_does_not_guess_between_two_kernels(server, kneec, passed):
    server.kernels.is_paused = True
    kneec(f"push {write_spec('second')}")
    assert "kneec submit first\n  kneec submit second" in kneec("submit", 2).stderr
    kneec("submit first")
    assert server.received("CreateCodeSubmission")[0].fields["kernelSlug"] == "first"


def test_the_daily_limit_leaves_the_version_ready_for_tomorrow(server, kneec, ledger, passed):
    server.submissions.daily_limit = 0
    assert "daily Submission allowance" in kneec("submit", 1).stderr
    assert (ledger()[0].outcome, ledger()[0].submitted) == ("passed", None)
    server.submissions.daily_limit = 5
    assert "public score" in kneec("submit --wait").stdout


@pytest.mark.parametrize("fault", [lose_reply, after_acting(refuse(502)), after_acting(refuse(400))])
def test_a_submission_whose_reply_is_lost_is_found_even_if_it_is_listed_late(server, kneec, passed, fault):
    server.inject("CreateCodeSubmission", fault)
    server.inject("ListSubmissions", None, answer({}), answer({}))
    assert "public score" in kneec("submit --wait").stdout
    assert len(server.received("CreateCodeSubmission")) == 1


def test_a_reply_without_a_submission_is_a_failure(server, kneec, ledger, passed, impatient):
    server.inject("CreateCodeSubmission", answer({"message": "Submissions are closed"}))
    assert "Submissions are closed" in kneec("submit", 1).stderr
    assert ledger()[0].outcome == "passed"


@pytest.mark.parametrize(
    ("verdict", "outcome", "words"),
    [
        ({"errorDescription": "Your notebook exceeded the allowed runtime."}, "timeout", "allowed runtime"),
        ({"errorDescription": "Notebook Threw Exception"}, "error", "Threw Exception"),
        ({"status": "ERROR"}, "error", "neither a score nor a reason"),
        ({}, "error", "neither a score nor a reason"),
    ],
)
def test_a_submission_without_a_score_fails(server, kneec, ledger, passed, verdict, outcome, words):
    server.submissions.verdict = {"publicScore": "", **verdict}
    assert words in kneec("submit --wait", 1).stderr
    [entry] = ledger()
    assert (entry.outcome, entry.public_score) == (outcome, None) and entry.result_minutes is not None


def test_the_private_score_is_added_when_it_comes(server, kneec, ledger, passed):
    kneec("submit --wait")
    [before] = ledger()
    server.submissions.verdict = {"privateScore": "0.875"}
    assert "private score 0.875" in kneec("status").stdout
    assert ledger() == [before.model_copy(update={"private_score": 0.875})]
