"""A command that is stopped, repeated, or run twice at once sends each thing once."""

import random
import signal
import subprocess
import sys
import threading

import pytest

from tests.kaggle.project import SPEC
from tests.support.kaggle_server.wire import HANG_UP, after_acting, lose_reply, lose_request, refuse

PUSH_AND_SUBMIT = f"push {SPEC} --submit --wait"
PROCESS = [sys.executable, "-m", "kneec", *PUSH_AND_SUBMIT.split()]


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def ctrl_c(request, act):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    return HANG_UP


def assert_each_was_sent_once(server, ledger):
    assert len(server.sources.datasets) == len(server.kernels.versions) == len(server.submissions.made) == 1
    assert [entry.outcome for entry in ledger() if entry.outcome != "unsent"] == ["scored"]


@pytest.mark.parametrize("fault", [ctrl_c, after_acting(ctrl_c)], ids=["before", "after"])
@pytest.mark.parametrize("name", ["Upload", "CreateDataset", "SaveKernel", "CreateCodeSubmission"])
def test_ctrl_c_around_each_write(server, kneec, ledger, impatient, name, fault):
    server.submissions.waiting = []
    server.inject(name, fault)
    assert "interrupted" in kneec(PUSH_AND_SUBMIT, 130).stderr
    kneec(PUSH_AND_SUBMIT)
    assert_each_was_sent_once(server, ledger)
    assert len(server.storage.blobs) == 2


def test_status_settles_what_was_interrupted_and_sends_nothing(server, kneec, ledger):
    server.inject("SaveKernel", after_acting(ctrl_c))
    server.inject("Download", None, ctrl_c)
    kneec(PUSH_AND_SUBMIT, 130)
    assert "Ctrl-C does not stop anything on Kaggle" in kneec("status --wait", 130).stderr
    assert "first v1: passed" in kneec("status --wait").stdout
    server.inject("CreateCodeSubmission", after_acting(ctrl_c))
    kneec("submit", 130)
    assert "public score" in kneec("status --wait").stdout
    assert_each_was_sent_once(server, ledger)


@pytest.mark.parametrize("seed", range(4))
def test_any_run_of_mishaps_ends_in_one_submission(server, kneec, ledger, impatient, seed):
    mishaps = [ctrl_c, after_acting(ctrl_c), lose_reply, lose_request, refuse(429), after_acting(refuse(500))]
    server.submissions.waiting = ["PENDING"]
    server.inject("*", *random.Random(seed).choices([None, *mishaps], [20, 0.5, 0.5, 2, 2, 2, 2], k=120))
    while kneec(PUSH_AND_SUBMIT, None).exit_code:
        assert len(server.requests) < 1000
    assert_each_was_sent_once(server, ledger)


def test_a_killed_process_leaves_no_lock_and_its_push_is_found(server, kneec, ledger):
    def kill(request, act):
        process.kill()
        return HANG_UP

    server.sources.processing = ["READY"]
    server.inject("SaveKernel", after_acting(kill))
    with subprocess.Popen(PROCESS, stderr=subprocess.DEVNULL) as process:
        assert process.wait() == -signal.SIGKILL
    assert ledger()[0].outcome == "pushing"
    kneec(PUSH_AND_SUBMIT)
    assert_each_was_sent_once(server, ledger)


def test_two_commands_at_once_make_one_submission(server, ledger):
    server.kernels.waiting, server.submissions.waiting, server.sources.processing = [], [], ["READY"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    for process in [subprocess.Popen(PROCESS, **output) for _ in range(2)]:
        assert "public score" in process.communicate()[0]
    assert_each_was_sent_once(server, ledger)
    assert len(server.storage.blobs) == 2
