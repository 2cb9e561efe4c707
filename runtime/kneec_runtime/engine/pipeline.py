"""Streams studies from the readers, through a bounded queue, to whichever lane is free."""

import queue
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from kneec_runtime.engine.machine import Machine
from kneec_runtime.engine.messages import LaneReply, Outcome, ReaderReply
from kneec_runtime.engine.tally import Tally
from kneec_runtime.engine.workers import Worker, WorkerLost
from kneec_runtime.inputs.tables import StudyRef
from kneec_runtime.plan import Part, Plan

# A study is read in seconds. A reader that takes this long is stuck, and its study is redone.
READER_PATIENCE_SECONDS = 300
WAITING_STUDIES_A_LANE = 2

MembersOf = Callable[[str], Collection[str] | None]


class Pipeline:
    """One thread here tends each worker process, so that waiting on one never holds up another."""

    def __init__(self, plan: Plan, paths: Mapping[Part, Path], machine: Machine, tally: Tally) -> None:
        self._tally = tally
        self._lanes = [
            Worker(
                f"lane {index}",
                f"{__package__}.lane_service:LaneService",
                (plan, paths, machine, index),
                machine.lane_threads,
            )
            for index in range(len(machine.devices))
        ]
        reading = f"{__package__}.reader_service:ReaderService"
        self._readers = [
            Worker(f"reader {index}", reading, (plan.groups,), threads=1, patience=READER_PATIENCE_SECONDS)
            for index in range(machine.readers)
        ]
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        workers = [*self._readers, *self._lanes]
        for worker in workers:
            worker.stop()
        self._tally.receipt.restarts = sum(worker.restarts for worker in workers)

    def start(self) -> None:
        """Returns once the decoders work and every lane holds every member."""

        def ready(worker: Worker, *arguments: bool) -> None:
            self._events.put((worker, worker.call("ready", *arguments)))

        for lane in self._lanes:
            self._tend(partial(ready, lane))
        for reader in self._readers:
            self._tend(partial(ready, reader, reader is self._readers[0]))
        replies = dict(self._take(len(self._lanes) + len(self._readers)))
        self._tally.lanes_ready([replies[lane] for lane in self._lanes])

    def run(self, studies: Sequence[StudyRef], members_of: MembersOf) -> Iterator[Outcome]:
        """One outcome for each study, in the order in which they finish."""
        unread: queue.SimpleQueue[StudyRef | None] = queue.SimpleQueue()
        for study in [*studies, *[None] * len(self._readers)]:
            unread.put(study)
        waiting: queue.Queue[ReaderReply] = queue.Queue(WAITING_STUDIES_A_LANE * len(self._lanes))
        for index in range(len(self._readers)):
            self._tend(partial(self._read, index, iter(unread.get, None), waiting))
        for index in range(len(self._lanes)):
            self._tend(partial(self._predict, index, waiting, members_of))
        return self._take(len(studies))

    def compile_speedups(self) -> dict[str, float]:
        return dict(self._lanes[0].call("compile_speedups"))

    def _tend(self, job: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                job()
            except BaseException as error:
                self._events.put(error)

        threading.Thread(target=guarded, daemon=True).start()

    def _take(self, count: int) -> Iterator[Any]:
        for _ in range(count):
            event = self._events.get()
            if isinstance(event, BaseException):
                raise event
            yield event

    def _read(self, index: int, studies: Iterable[StudyRef], waiting: "queue.Queue[ReaderReply]") -> None:
        for study in studies:
            try:
                reply: ReaderReply = self._readers[index].call("read", study)
            except WorkerLost as error:
                self._events.put(Outcome(study.uid, failed=str(error)))
                continue
            self._tally.study_read(index, reply)
            if reply.outcome.failed:
                self._events.put(reply.outcome)
            else:
                waiting.put(reply)

    def _predict(self, index: int, waiting: "queue.Queue[ReaderReply]", members_of: MembersOf) -> None:
        while True:
            idle_since = time.monotonic()
            study = waiting.get()
            started = time.monotonic()
            outcome = study.outcome
            reply: LaneReply = self._lanes[index].call("predict", study.volumes, members_of(outcome.uid))
            self._tally.study_predicted(index, reply, started - idle_since, time.monotonic() - started)
            predicted = reply.prediction.probabilities
            if broken := [name for name, values in predicted.items() if not np.isfinite(values).all()]:
                outcome.failed = f"not finite even in fp32: {', '.join(broken)}"
            else:
                outcome.probabilities = {name: values.tolist() for name, values in predicted.items()}
                outcome.windows = reply.prediction.windows
            self._events.put(outcome)
