"""Keeps the finished studies of an OOF run, so that an interrupted one resumes."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.plan.receipt import Receipt


class Journal:
    """One line of JSON a study, under a line that says what they were predicted with."""

    def __init__(self, path: Path, receipt: Receipt, data: Path) -> None:
        self._path = path
        # The hashes as loaded: an unpinned checkpoint can change under an unchanged plan.
        hashes = {member.name: member.hashes for member in (*receipt.members, *receipt.steps)}
        heading = {"format": 1, "plan": receipt.plan, "data": str(data.resolve()), "hashes": hashes}
        self._heading = json.dumps(heading, sort_keys=True).encode() + b"\n"

    def resume(self) -> Iterator[StudyOutcome]:
        """The studies that need no redoing. Run it to its end before `add`."""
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
        # Damage may be mended before the next try, so such a study is read again.
        if not (outcome.failed or outcome.degraded or outcome.damaged):
            with self._path.open("a", encoding="ascii", newline="\n") as file:
                file.write(json.dumps(asdict(outcome)) + "\n")
