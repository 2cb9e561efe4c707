"""Records each finished study of an OOF run on disk, so that an interrupted run can resume."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.plan.receipt import Receipt


class Journal:
    """A file with one JSON line for each finished study.

    Its first line identifies the plan and the weights.
    """

    def __init__(self, path: Path, receipt: Receipt, data: Path) -> None:
        self._path = path
        # Use the loaded files' hashes, because an unlocked checkpoint can change while the plan stays the
        # same.
        hashes = {member.name: member.hashes for member in (*receipt.members, *receipt.steps)}
        heading = {"format": 1, "plan": receipt.plan, "data": str(data.resolve()), "hashes": hashes}
        self._heading = json.dumps(heading, sort_keys=True).encode() + b"\n"

    def resume(self) -> Iterator[StudyOutcome]:
        """Yields the studies that an earlier run of the same plan finished.

        Exhaust it before calling `add`.
        """
        with self._path.open("a+b") as file:
            file.seek(0)
            if file.readline() != self._heading:
                file.truncate(0)
                file.write(self._heading)
                return
            valid_bytes = len(self._heading)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                valid_bytes += len(line)
                yield StudyOutcome(**json.loads(line))
            file.truncate(valid_bytes)

    def add(self, outcome: StudyOutcome) -> None:
        # A study with unreadable files is not recorded, because they may be repaired before the next run.
        if not (outcome.failed or outcome.degraded or outcome.damaged):
            with self._path.open("a", encoding="ascii", newline="\n") as file:
                file.write(json.dumps(asdict(outcome)) + "\n")
