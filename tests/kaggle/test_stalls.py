"""Runs that are queued, stalled, or whose output Kaggle does not list."""

import shutil

import pytest

from kneec.kaggle.waiting import WAITS
from tests.kaggle.project import OUTPUT, SPEC, edit, make_pushes_older, suggested


@pytest.fixture
def paused(server):
    server.kernels.is_paused = True


@pytest.mark.parametrize("options", ["", "--rehearse 4", "--oof", "--oof --rehearse 4", "--image some/image"])
def test_the_advice_for_a_stalled_run_replaces_it(server, kneec, paused, options):
    kneec(f"push {SPEC} {options}")
    make_pushes_older(20)
    said = kneec("status").stderr
    assert "running, 20 minutes after the push, with an empty log" in said
    assert "as version 2" in kneec(suggested(said, "push")).stderr
    first, second = server.kernels.versions
    assert first.settings == second.settings
    assert "nothing is sent" in kneec(suggested(said, "push")).stderr, "the new version has only just started"


def test_a_queue_is_not_a_stall(server, kneec, paused):
    server.kernels.waiting = ["QUEUED"] * 9
    kneec(f"push {SPEC}")
    make_pushes_older(190)
    assert "pushing again does not shorten it" in kneec("status").stderr
    assert "nothing is sent" in kneec(f"push {SPEC} --again").stderr


def test_time_in_the_queue_does_not_count_towards_a_stall(server, kneec):
    server.kernels.waiting = ["QUEUED", "QUEUED", "RUNNING"]
    kneec(f"push {SPEC}")
    make_pushes_older(190)
    said = kneec("status --wait").stderr
    assert "running, 190 minutes after the push" in said and "stalled" not in said


def test_a_run_that_logs_is_replaced_only_by_force(server, kneec, paused):
    server.kernels.live_log = "loading\n120 of 200 studies\n"
    kneec(f"push {SPEC}")
    make_pushes_older(20)
    said = kneec(f"push {SPEC} --again").stderr
    assert "Its log ends with: 120 of 200 studies" in said and len(server.kernels.versions) == 1
    assert "as version 2" in kneec(suggested(said, "push")).stderr


def test_waiting_keeps_reporting(server, kneec, monkeypatch):
    monkeypatch.setattr(WAITS, "stall", 0)
    monkeypatch.setattr(WAITS, "report_interval", 0)
    server.kernels.waiting = ["RUNNING"] * 3
    assert kneec(f"push {SPEC} --wait").stderr.count("the run has stalled") >= 3


def test_output_that_another_version_hides_is_waited_for(server, kneec, ledger, impatient):
    kneec(f"push {SPEC}")
    edit(SPEC, "prob", "rank")
    server.kernels.waiting, server.kernels.hides_output = ["QUEUED"] * 100_000, True
    kneec(f"push {SPEC}")
    first, second = server.kernels.versions
    while first.result is None:
        said = kneec("status --version 1").stderr
        first.run.result()
    assert "no output while another version" in said and ledger()[0].outcome == "running"

    second.states, second.run = ["ENDED"], first.run
    assert "kneec submit first --wait --version 1" in kneec("status --version 1").stdout

    shutil.rmtree("runs")
    second.states = ["RUNNING"]
    assert "cannot check the speed" in kneec("submit --version 1", 1).stderr
    assert not OUTPUT.exists(), "an empty folder would later pass for the run's"
