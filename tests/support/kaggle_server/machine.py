"""Runs a pushed script as Kaggle would, but on this machine's processor."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    files: dict
    log: str = ""
    state: str = "COMPLETE"
    reason: str = ""
    seconds: float = 0


class Machine:
    """Runs one script at a time. The same script on the same files runs once, and is then replayed."""

    def __init__(self, devices="cpu"):
        self._devices = devices
        self._runs = {}
        self._queue = ThreadPoolExecutor(1)

    def start(self, script, mounted, studies, edit=lambda run: run):
        """A future of the Run. `studies` is the competition's folder, if that is mounted."""
        key = (script, frozenset(mounted.items()), studies)
        if key not in self._runs:
            self._runs[key] = self._queue.submit(self._execute, script, mounted, studies)
        edited = Future()

        def finish(run):
            try:
                edited.set_result(edit(run.result()))
            except Exception as error:
                edited.set_result(Run({}, state="ERROR", reason=f"the stand-in server failed: {error!r}"))

        self._runs[key].add_done_callback(finish)
        return edited

    def _execute(self, script, mounted, studies):
        with tempfile.TemporaryDirectory(prefix="kaggle-run-") as folder:
            source, mounts, working = (Path(folder, name) for name in ("script.py", "input", "working"))
            source.write_text(script, encoding="utf-8")
            working.mkdir()
            (mounts / "competitions").mkdir(parents=True)
            if studies:
                (mounts / "competitions" / studies.name).symlink_to(studies)
            for name, content in mounted.items():
                (mounts / name).parent.mkdir(parents=True, exist_ok=True)
                (mounts / name).write_bytes(content)
            environment = {
                name: value for name, value in os.environ.items() if not name.startswith("KAGGLE_")
            }
            environment |= {"KNEEC_INPUT": mounts, "KNEEC_OUTPUT": working, "KNEEC_DEVICES": self._devices}
            started = time.monotonic()
            process = subprocess.run(
                [sys.executable, source],
                cwd=working,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            files = {path.name: path.read_bytes() for path in sorted(working.iterdir()) if path.is_file()}
        state, log = "ERROR" if process.returncode else "COMPLETE", process.stdout.decode(errors="replace")
        return Run(files, log, state, seconds=time.monotonic() - started)
