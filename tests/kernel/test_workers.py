"""Which workers are replaced, and which calls are tried again."""

import os
import signal
import time
from contextlib import suppress

import psutil
import pytest

from kneec_runtime.engine import workers
from kneec_runtime.engine.worker_process import CallFailedError, WorkerConfig
from kneec_runtime.engine.workers import Worker
from kneec_runtime.errors import RunError

TIMEOUT = 1.0


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setattr(workers, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(workers, "STOPPED_SECONDS", 0.2)
    for variable in workers._WORKER_ENVIRONMENT:  # Setting it first makes the fixture restore it.
        monkeypatch.setenv(variable, "")
        monkeypatch.delenv(variable)
    made = []

    def make(*arguments, timeout=TIMEOUT, on_restart=None, service="Service"):
        made.append(
            Worker(
                "lane",
                WorkerConfig(f"tests.kernel.services:{service}", arguments, 1, timeout, True),
                on_restart,
            )
        )
        return made[-1]

    yield make
    for one in made:
        one.stop()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("stop", "stopped by a signal"),
        ("deadlock", "no progress"),
        ("spin", "no progress"),
        ("cuda_fault", "illegal memory access"),
    ],
)
def test_a_lane_is_replaced_and_its_call_redone(worker, tmp_path, capsys, fault, cause):
    lane = worker()
    assert lane.call("answer", tmp_path / "marker", fault) == 42
    assert lane.restarts >= 1
    assert cause in capsys.readouterr().out


@pytest.mark.parametrize("fault", ["stop", "deadlock"])
def test_a_lane_is_replaced_while_it_starts(worker, tmp_path, fault):
    lane = worker(tmp_path / "marker", fault)
    assert lane.start() != os.getpid()
    assert lane.restarts >= 1


def test_a_lane_that_stopped_while_idle_does_not_block_a_large_request(worker):
    lane = worker(timeout=300)
    os.kill(lane.start(), signal.SIGSTOP)
    assert lane.call("answer", None, None, bytes(2**23)) == 42
    assert lane.restarts == 1


@pytest.mark.parametrize("work", ["compute", "wait_in_steps"])
def test_a_slow_lane_that_makes_progress_is_not_cut(worker, work):
    lane = worker()
    lane.start()
    restarts = lane.restarts
    assert lane.call(work, 2 * TIMEOUT) == 42
    assert lane.restarts == restarts


def test_a_programming_error_is_reported_with_its_line_and_not_tried_again(worker):
    lane = worker(timeout=300)
    for kind in (TypeError, AttributeError, KeyError, ValueError, NotImplementedError, SystemExit):
        with pytest.raises(
            CallFailedError, match=rf'(?s)^{kind.__name__}.*services\.py", line \d+, in throw'
        ):
            lane.call("throw", kind("oops"))
    assert lane.restarts == 0


def test_idle_openmp_threads_sleep(worker):
    assert worker(timeout=300).call("variable", "OMP_WAIT_POLICY") == "PASSIVE"


def test_a_replacement_that_is_refused_ends_the_call(worker):
    def refuse(pid):
        raise RunError(f"process {pid} loaded other files")

    lane = worker(on_restart=refuse)
    os.kill(lane.start(), signal.SIGKILL)
    with pytest.raises(RunError, match="loaded other files"):
        lane.call("answer", None, None)


@pytest.mark.parametrize("dies", [True, False])
def test_what_a_worker_started_ends_with_it(worker, tmp_path, dies):
    lane = worker(service="Compiling", timeout=60)
    lane.call("start_child", tmp_path / "pid", dies)
    if not dies:
        lane.stop()
    with suppress(psutil.NoSuchProcess):
        child, deadline = psutil.Process(int((tmp_path / "pid").read_text())), time.monotonic() + 20
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
