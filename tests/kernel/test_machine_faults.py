"""Faults of the machine give the right answer or a clean failure, and never a hang."""

import errno
import os
import signal
import time

import pytest

from kneec_runtime.local.phantom import write_phantoms
from tests.support.oracle_runs import Oracle


def wait_for(run, text):
    while text not in run.log:
        assert run.process.poll() is None, run.log
        time.sleep(0.02)


def assert_right(zoo, run, tolerance=1e-3):
    oracle = Oracle(zoo, run.plan)
    assert run.receipt.damage.failed == {}
    assert max(oracle.gap(run, study) for study in run.submission) < tolerance


@pytest.fixture(scope="module")
def hostile(shared_zoo, tmp_path_factory):
    """One run on a slow machine with no shared memory, whose exit handlers abort."""
    zoo = shared_zoo.copy(tmp_path_factory.mktemp("hostile"))
    plan = zoo.plan()
    write_phantoms(zoo.data, plan.competition, 20, scale=0.1)
    (zoo.data / "train_series/study/series").mkdir(parents=True)
    competition = plan.competition.model_copy(update={"limit_minutes": 0.01})
    faults = dict.fromkeys(
        ["full_shared_memory", "abort_at_exit", "audit", "count_threads", "keep_volumes"], True
    )
    return zoo, zoo.run(
        plan.model_copy(update={"competition": competition}),
        slow_lane=0.2,
        settings={"READ_AHEAD_STUDIES": 6},
        **faults,
    )


def test_neither_shared_memory_nor_an_exit_handler_spoils_a_run(hostile):
    assert_right(*hostile)


def test_a_late_run_says_so_and_cuts_nothing(hostile):
    _, run = hostile
    assert run.log.count("over the limit of 0.01") == 20
    assert [(member.studies, member.windows) for member in run.receipt.members] == [(20, [9])] * 2


def test_readers_work_while_the_lane_starts_and_stay_within_their_limit(hostile):
    _, run = hostile
    ahead = [int(read) - done for done, read in enumerate(run.notes("predicted"))]
    assert ahead[0] == max(ahead) == 6


def test_only_series_folders_are_listed(hostile):
    _, run = hostile
    images = [path for path in run.notes("listed") if "rsna-knee" in path]
    assert images
    assert all(path.split("/")[-3] == "test_series" for path in images)


def test_nothing_forks_and_threads_match_the_cores(hostile):
    _, run = hostile
    assert run.notes("forks") == []
    assert set(run.notes("threads")) == {str(len(os.sched_getaffinity(0)))}


def test_a_lane_that_always_dies_fails_the_run(zoo):
    assert "lane 0 was lost 3 times" in zoo.run(zoo.plan(), kill_lane=[1, 2, 3]).cause


def test_a_mount_that_falters_is_read_again_and_one_that_is_gone_fails_the_run(zoo):
    run = zoo.run(zoo.plan(), stale_mount=[5, 100])
    assert_right(zoo, run)
    assert (run.receipt.damage.slices, run.receipt.restarts) == (0, 0)
    assert os.strerror(errno.ESTALE) in zoo.run(zoo.plan(), stale_mount="all").cause


def test_a_buffer_that_cannot_be_written_fails_the_run(zoo):
    assert "No space left" in zoo.run(zoo.plan(), full_buffer=True).cause


def test_a_full_disk_leaves_no_half_submission(zoo):
    assert "No space left" in zoo.run(zoo.plan(), full_disk="submission").cause


def test_a_terminated_run_says_why(zoo):
    with zoo.started(zoo.plan(), slow_lane=60) as run:
        wait_for(run, "0/4 studies")
        run.process.terminate()
    assert run.cause == "interrupted"


def test_a_killed_run_leaves_no_worker_and_no_old_submission(zoo):
    with zoo.started(zoo.plan(), slow_lane=600) as run:
        wait_for(run, "0/4 studies")
        run.process.kill()
    assert run.status == -signal.SIGKILL
    assert (run.receipt.status, run.receipt.error) == ("failed", "the run was killed before it ended")
    assert not (run.output / "submission.csv").exists()


def test_the_gpu_route_keeps_one_shape_and_redoes_an_overflow_in_fp32(zoo):
    # On `slots`, the number of windows follows the number of slots that a study fills.
    run = zoo.run(zoo.plan(["window_bag"]), as_on_a_gpu={"overflow": [1]}, keep_volumes=True)
    assert len({sum(run.volumes(study)["slots"][1]) for study in run.submission}) > 1
    batches = [line.split(" ", 1) for line in run.notes("batches")]
    assert len({shape for kind, shape in batches if kind == "torch.float16"}) == 1
    assert {kind for kind, _ in batches} == {"torch.float16", "torch.float32"}
    assert [(lane.precision, lane.fp32_batches) for lane in run.receipt.lanes] == [("fp16", 1)]
    assert_right(zoo, run, tolerance=5e-3)


def test_a_full_gpu_gets_smaller_batches_and_the_same_windows(zoo):
    run = zoo.run(zoo.plan(), as_on_a_gpu={"most_images": 4})
    assert run.receipt.lanes[0].out_of_memory > 0
    assert [member.windows for member in run.receipt.members] == [[9], [9]]
    assert_right(zoo, run, tolerance=5e-3)
