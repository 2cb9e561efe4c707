"""Streams studies from the reader processes, through a bounded pool of buffers, to the first free lane."""

import queue
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from kneec_runtime.engine.machine import Machine
from kneec_runtime.engine.messages import LaneReply, ReaderReply, StudyOutcome
from kneec_runtime.engine.recorder import ReceiptRecorder
from kneec_runtime.engine.transport import Buffer, BufferPool
from kneec_runtime.engine.window_counts import packed
from kneec_runtime.engine.worker_process import CallFailedError, WorkerConfig, WorkerLostError
from kneec_runtime.engine.workers import Worker
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.plan import Part, Plan
from kneec_runtime.plan.host import READ_AHEAD_BYTES, READ_AHEAD_STUDIES

TIMEOUT_SECONDS = 300
"""A worker counts as hung after this long: a reader on one study, or a lane without any progress."""

MembersOf = Callable[[str], Collection[str] | None]


class Pipeline:
    """Runs the reader and lane processes, with one thread for each so that none waits for another.

    Call `start`, `wait_until_ready` and `predict` in that order, and `read` at any time before `predict`.
    """

    def __init__(
        self,
        plan: Plan,
        paths: Mapping[Part, Path],
        machine: Machine,
        recorder: ReceiptRecorder,
        studies: int,
    ) -> None:
        """Prepares the workers.

        `studies` is the workload that the lanes assume when they choose their routes.
        """
        self._recorder = recorder
        self._scratch = tempfile.TemporaryDirectory(prefix="kneec-lanes-", ignore_cleanup_errors=True)
        lane = f"{__package__}.lane_service:LaneService"
        reader = f"{__package__}.reader_service:ReaderService"
        self._lanes = [
            Worker(
                f"lane {index}",
                WorkerConfig(
                    lane,
                    (plan, paths, machine, index, studies, Path(self._scratch.name)),
                    machine.lane_threads,
                    TIMEOUT_SECONDS,
                    heartbeats=True,
                ),
                on_restart=recorder.check_files,
            )
            for index in range(len(machine.devices))
        ]
        self._readers = [
            Worker(
                f"reader {index}", WorkerConfig(reader, (plan.decode_groups, index == 0), 1, TIMEOUT_SECONDS)
            )
            for index in range(recorder.receipt.readers)
        ]
        self._buffers = BufferPool(READ_AHEAD_BYTES, READ_AHEAD_STUDIES)
        self._study_count = 0
        self._unread: queue.SimpleQueue[StudyRef] = queue.SimpleQueue()
        self._unpredicted: queue.SimpleQueue[tuple[StudyOutcome, Buffer]] = queue.SimpleQueue()
        # An error in any thread goes into both of these.
        self._ready: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        workers = [*self._readers, *self._lanes]
        for worker in workers:
            worker.stop()
        self._buffers.close()
        self._scratch.cleanup()
        self._recorder.workers_stopped(sum(worker.restarts for worker in workers), self._buffers.peak_bytes)

    def start(self) -> None:
        for lane in self._lanes:
            self._in_thread(partial(self._start, lane))
        for index in range(len(self._readers)):
            self._in_thread(partial(self._run_reader, index))

    def read(self, studies: Sequence[StudyRef]) -> None:
        """Queues studies for the readers, which start at once even if the lanes are still loading."""
        self._study_count += len(studies)
        for study in studies:
            self._unread.put(study)

    def wait_until_ready(self) -> None:
        """Blocks until the readers have tested their decoders and every lane has loaded every member."""
        replies = dict(_take(self._ready, len(self._lanes) + len(self._readers)))
        self._recorder.lanes_ready([replies[lane] for lane in self._lanes])

    def predict(self, members_of: MembersOf) -> Iterator[StudyOutcome]:
        """Starts the lanes, and yields the outcome of each queued study as it finishes."""
        for index in range(len(self._lanes)):
            self._in_thread(partial(self._run_lane, index, members_of))
        return _take(self._outcomes, self._study_count)

    def _in_thread(self, job: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                job()
            except BaseException as error:
                self._ready.put(error)
                self._outcomes.put(error)

        threading.Thread(target=guarded, daemon=True).start()

    def _start(self, worker: Worker) -> None:
        self._ready.put((worker, worker.start()))

    def _run_reader(self, index: int) -> None:
        reader = self._readers[index]
        self._start(reader)
        while True:
            study, buffer = self._unread.get(), self._buffers.acquire()
            try:
                reply: ReaderReply = reader.call("read", study, buffer.path)
            except (WorkerLostError, CallFailedError) as error:
                outcome = StudyOutcome(study.uid, failed=str(error))
            else:
                self._recorder.study_read(index, reply)
                outcome = reply.outcome
            self._buffers.filled(buffer)
            if outcome.failed:
                self._finish(outcome, buffer)
            else:
                self._unpredicted.put((outcome, buffer))

    def _run_lane(self, index: int, members_of: MembersOf) -> None:
        lost_previous_study = False
        while True:
            idle_since = time.monotonic()
            outcome, buffer = self._unpredicted.get()
            started = time.monotonic()
            try:
                reply = self._lanes[index].call("predict", outcome.uid, buffer.path, members_of(outcome.uid))
            except (WorkerLostError, CallFailedError) as error:
                if lost_previous_study and isinstance(error, WorkerLostError):
                    raise  # Losing two studies in a row means that the lane itself is broken.
                outcome.failed, lost_previous_study = str(error), isinstance(error, WorkerLostError)
            else:
                lost_previous_study = False
                self._recorder.study_predicted(index, reply, started - idle_since, time.monotonic() - started)
                _add_prediction(outcome, reply)
            self._finish(outcome, buffer)

    def _finish(self, outcome: StudyOutcome, buffer: Buffer) -> None:
        self._buffers.release(buffer)
        self._outcomes.put(outcome)


def _take(events: "queue.SimpleQueue[Any]", count: int) -> Iterator[Any]:
    for _ in range(count):
        event = events.get()
        if isinstance(event, BaseException):
            raise event
        yield event


def _add_prediction(outcome: StudyOutcome, reply: LaneReply) -> None:
    predicted = reply.prediction.probabilities
    if broken := [name for name, values in predicted.items() if not np.isfinite(values).all()]:
        outcome.failed = f"the predictions of {', '.join(broken)} are not finite even in fp32"
    else:
        outcome.probabilities = {name: values.tolist() for name, values in predicted.items()}
        outcome.by_count = {name: packed(values) for name, values in reply.prediction.by_count.items()}
        outcome.windows, outcome.steps = reply.prediction.windows, list(reply.prediction.steps)
        if blank := reply.prediction.blank:
            outcome.blank += blank
            outcome.degraded = outcome.degraded or f"the learned step of {', '.join(blank)} made no image"
