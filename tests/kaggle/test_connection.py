"""Signing in, failures of any request, and secrets. The `kneec` fixture looks for those in every output."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest
import requests

from kneec.kaggle import account, connection, kernels
from kneec.kaggle.waiting import WAITS
from tests.kaggle.project import SPEC
from tests.support.kaggle_server.server import KEY, REFRESH_TOKEN, TOKEN, USER
from tests.support.kaggle_server.storage import SIGNATURE
from tests.support.kaggle_server.wire import (
    Reply,
    after_acting,
    answer,
    lose_reply,
    lose_request,
    refuse,
    stall,
)


@pytest.fixture
def paused(server):
    server.kernels.is_paused = True


@pytest.fixture
def token_only(server, monkeypatch):
    monkeypatch.delenv("KAGGLE_KEY")
    monkeypatch.setenv("KAGGLE_API_TOKEN", TOKEN)


@pytest.fixture
def logged_in(server, monkeypatch):
    """As `kaggle auth login` leaves it."""
    monkeypatch.delenv("KAGGLE_KEY")
    saved = {"refresh_token": REFRESH_TOKEN, "access_token": TOKEN, "username": USER}
    (folder := Path.home() / ".kaggle").mkdir()
    (folder / "credentials.json").write_text(
        json.dumps({**saved, "access_token_expiration": "2999-01-01T00:00Z"})
    )


def quoting(status):
    """An error that repeats the request's credentials and body."""

    def fault(request, act):
        return refuse(status, f"{request.headers['Authorization']} {request.body[:200]}")(request, act)

    return fault


def test_a_wrong_key_is_not_retried(server, kneec, monkeypatch):
    monkeypatch.setenv("KAGGLE_KEY", "wrong")
    said = kneec(f"push {SPEC}", 1).stderr
    assert "401" in said and "kaggle auth login" in said and len(server.requests) == 1


def test_a_401_while_following_is_not_taken_for_a_missing_kernel(server, kneec, ledger, paused):
    kneec(f"push {SPEC}")
    server.inject("GetKernelSessionStatus", refuse(401))
    assert "kaggle auth login" in kneec("status", 1).stderr
    assert ledger()[0].outcome == "running"


def test_a_token_tells_the_account(server, kneec, ledger, paused, token_only, monkeypatch):
    monkeypatch.delenv("KAGGLE_USERNAME")
    kneec(f"push {SPEC}")
    assert ledger()[0].kernel == f"{USER}/first"
    server.tokens.clear()
    assert "no valid Kaggle credentials" in kneec(f"push {SPEC}", 1).stderr


def test_a_login_that_expires_on_the_way_is_renewed(server, kneec, paused, logged_in):
    def expire(request, act):
        server.tokens.clear()
        return refuse(401)(request, act)

    server.inject("SaveKernel", expire)
    kneec(f"push {SPEC}")
    assert len(server.kernels.versions) == 1
    assert len(server.received("GenerateAccessToken")) == 2, (
        "for the first 403 of a free name, and for the 401"
    )


@pytest.mark.parametrize("minutes_left", [5, -5])
def test_a_login_is_renewed_before_kaggle_refuses_it(server, kneec, paused, logged_in, minutes_left):
    kneec(f"push {SPEC}")
    path = Path.home() / ".kaggle/credentials.json"
    expiry = (datetime.now(UTC) + timedelta(minutes=minutes_left)).isoformat()
    path.write_text(json.dumps({**json.loads(path.read_text()), "access_token_expiration": expiry}))
    server.tokens.clear()
    server.requests.clear()
    kneec("status")
    assert [request.name for request in server.requests] == ["GenerateAccessToken", "GetKernelSessionStatus"]


def test_a_login_that_nears_its_expiry_during_a_command_is_renewed(server, logged_in, monkeypatch):
    kaggle = connection.Kaggle()
    monkeypatch.setattr(account, "_RENEWAL_MARGIN", timedelta(days=1000 * 366))
    kernels.gpu_minutes_left(kaggle)
    assert [request.name for request in server.requests][-2] == "GenerateAccessToken"


def expiring(server):
    def fault(request, act):
        server.tokens.clear()
        return refuse(403, "Permission 'kernels.get' was denied")(request, act)

    return fault


def test_a_403_for_an_expired_login_renews_it_each_time(server, kneec, ledger, logged_in, impatient):
    server.inject("GetKernelSessionStatus", None, None, expiring(server), None, expiring(server))
    kneec(f"push {SPEC} --wait")
    assert ledger()[0].outcome == "passed"


@pytest.mark.parametrize("credentials", ["logged_in", "token_only"])
def test_a_sign_in_that_cannot_be_renewed_is_not_a_deleted_kernel(
    server, kneec, paused, impatient, request, credentials
):
    request.getfixturevalue(credentials)
    kneec(f"push {SPEC}")
    server.inject("GetKernelSessionStatus", expiring(server))
    server.inject("GenerateAccessToken", refuse(403))
    said = kneec("status", 1).stderr
    assert "kaggle auth login" in said and "deleted" not in said


def test_a_temporary_403_is_not_a_deleted_kernel(server, kneec, paused, impatient):
    kneec(f"push {SPEC}")
    server.inject("GetKernelSessionStatus", refuse(403))
    assert "the kernel is still there" in kneec("status", 1).stderr


@pytest.mark.parametrize("bug", [TypeError, AttributeError])
def test_a_bug_is_not_retried_or_blamed_on_kaggle(server, bug):
    action = Mock(side_effect=bug)
    with pytest.raises(bug):
        connection.Kaggle().retrying("do something", action)
    assert action.call_count == 1


@pytest.mark.parametrize(
    "fault",
    [refuse(429), refuse(500), refuse(503), lose_request, lambda request, act: Reply(200, b"<html>A portal")],
)
def test_reads_are_retried(server, kneec, paused, fault):
    for name in ("GetKernel", "GetDataset", "ListDatasetFiles", "GetAcceleratorQuotaStatistics"):
        server.inject(name, fault, fault)
    kneec(f"push {SPEC}")
    assert len(server.kernels.versions) == 1


def test_retries_back_off_heed_retry_after_and_end(server, kneec, monkeypatch):
    delays = []
    monkeypatch.setattr(WAITS, "first_delay", 1)
    monkeypatch.setattr(WAITS, "longest_delay", 60)
    monkeypatch.setattr(connection, "time", type("Clock", (), {"sleep": delays.append}))
    waits = (refuse(429, headers={"Retry-After": seconds}) for seconds in (30, 86400))
    server.inject("GetKernel", refuse(500), refuse(502), *waits, *[refuse(503, "Down for now")] * 9)
    assert "503: Down for now" in kneec(f"push {SPEC}", 1).stderr
    assert delays == [1, 2, 30, 60, 16]


def test_a_write_is_repeated_after_too_many_requests(server, kneec):
    for name in ("CreateDataset", "SaveKernel", "CreateCodeSubmission"):
        server.inject(name, refuse(429))
    kneec(f"push {SPEC} --submit")
    assert len(server.kernels.versions) == len(server.submissions.made) == 1


@pytest.mark.parametrize("fault", [lose_reply, after_acting(refuse(504)), after_acting(answer({}))])
def test_a_push_whose_reply_is_lost_is_found_even_if_it_is_listed_late(server, kneec, paused, fault):
    server.inject("SaveKernel", fault)
    server.inject("GetKernel", None, None, refuse(404), refuse(404))
    assert "it arrived as version 1" in kneec(f"push {SPEC}").stderr
    assert len(server.received("SaveKernel")) == 1


def test_a_push_that_arrives_after_it_was_given_up_is_not_sent_again(server, kneec, paused, impatient):
    held = []
    server.inject("SaveKernel", lambda request, act: held.append(act) or lose_request(request, act))
    assert "the connection failed" in kneec(f"push {SPEC}", 1).stderr
    held[0]()
    kneec(f"push {SPEC}")
    assert len(server.kernels.versions) == 1


def test_a_stalled_reply_is_given_up(server, kneec, paused, monkeypatch):
    monkeypatch.setattr(WAITS, "timeout", 1)
    server.inject("GetDataset", stall)
    server.inject("SaveKernel", after_acting(stall))
    assert "no reply within 1 seconds" in kneec(f"push {SPEC}").stderr
    assert len(server.kernels.versions) == 1


def test_every_request_has_a_timeout(server, kneec, token_only, monkeypatch):
    timeouts, send = [], requests.adapters.HTTPAdapter.send

    def noting(adapter, request, **settings):
        timeouts.append(settings["timeout"])
        return send(adapter, request, **settings)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", noting)
    kneec(f"push {SPEC} --submit --wait")
    assert {"IntrospectToken", "Upload", "Download"} <= {request.name for request in server.requests}
    assert timeouts == [WAITS.timeout] * len(server.requests)


def test_kaggles_words_are_shown_and_recorded_without_secrets(server, kneec, ledger, paused):
    server.inject("SaveKernel", quoting(400))
    assert "Basic [hidden]" in kneec(f"push {SPEC}", 1).stderr
    assert "Basic [hidden]" in ledger()[0].error


def test_a_runs_log_and_reason_stay_text_without_secrets(server, kneec, ledger):
    words = f"{KEY} at http://127.0.0.1/file?X-Goog-Signature={SIGNATURE} \x1b[2J[red]"
    server.kernels.edit = lambda run: replace(run, log=words, state="ERROR", reason=words)
    assert (
        r"[hidden] at http://127.0.0.1/file?[hidden] \x1b[2J[red]" in kneec(f"push {SPEC} --wait", 1).stderr
    )
    assert r"\x1b[2J[red]" in kneec("status --all").stdout


def test_a_token_that_is_refused_is_not_shown(server, kneec, token_only):
    server.inject("IntrospectToken", *[quoting(401)] * 2)
    assert "could not sign in to Kaggle: Kaggle answered 401" in kneec(f"push {SPEC}", 1).stderr


def test_a_refresh_token_that_is_refused_is_not_shown(server, kneec, logged_in):
    server.tokens.clear()
    server.inject("GenerateAccessToken", quoting(401))
    assert "kaggle auth login" in kneec(f"push {SPEC}", 1).stderr


def test_the_clients_own_printing_stays_out_of_a_real_process(server, paused, token_only):
    command = [sys.executable, "-m", "kneec", "push", SPEC, "--format", "json"]
    result = subprocess.run(command, env={**os.environ, "VERBOSE": "1"}, capture_output=True, text=True)
    assert json.loads(result.stdout)["version"] == 1, result.stderr
    assert TOKEN not in result.stdout + result.stderr and "DEBUG" not in result.stderr


def test_a_kaggle_json_signs_in(server, paused, monkeypatch):
    """In a process of its own, as the client chooses its folder when it is imported."""
    for name in ("KAGGLE_USERNAME", "KAGGLE_KEY"):
        monkeypatch.delenv(name)
    (folder := Path.home() / ".kaggle").mkdir()
    (folder / "kaggle.json").write_text(json.dumps({"username": USER, "key": KEY}))
    subprocess.run([sys.executable, "-m", "kneec", "push", SPEC], check=True)
    assert list(server.kernels.kernels) == [f"{USER}/first"]
