"""Runs work that needs torch or the image libraries in a subprocess, as the compiler never imports them."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kneec.base.errors import CheckError, InputError
from kneec.base.portable import command_line
from kneec_runtime.plan.jobs import Job, JobResult

_RUN_MODULES = ("torch", "timm", "pydicom", "cv2", "PIL", "safetensors", "SimpleITK")
_PACKAGE_NAMES = {"cv2": "opencv-python-headless", "PIL": "Pillow"}
_GRACE_SECONDS = 10


def require_runtime() -> None:
    """Raises InputError if a library that running a kernel needs is not installed."""
    if missing := [name for name in _RUN_MODULES if find_spec(name) is None]:
        packages = (_PACKAGE_NAMES.get(name, name) for name in missing)
        raise InputError(
            f"this command needs the runtime's libraries, but {', '.join(missing)} cannot be imported",
            help=f"install them with `{command_line(sys.executable, '-m', 'pip', 'install', *packages)}`",
        )


@contextmanager
def python_process(*arguments: str | Path, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Starts a Python subprocess that does not receive Ctrl-C itself, and stops it when the block ends."""
    # -P: a user's own `torch.py` or `timm/` in the working folder must not be imported.
    command = [sys.executable, "-P", *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, process_group=0, encoding="utf-8", errors="replace", **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(_GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def run_job(job: Job) -> JobResult:
    """Runs one of `kneec_runtime.local`'s jobs in a subprocess, and returns its result."""
    require_runtime()
    with tempfile.TemporaryDirectory(prefix="kneec-") as folder:
        request, answer = Path(folder, "job.json"), Path(folder, "result.json")
        request.write_bytes(job.model_dump_json().encode())
        # What a plug-in prints is no result, so it joins the notes on stderr.
        with python_process("-m", "kneec_runtime.local", request, answer, stdout=2) as process:
            status = process.wait()
        if not answer.exists():
            raise CheckError(f"the {job.kind} step ended with status {status}; its output is above")
        result = JobResult.model_validate_json(answer.read_bytes())
    if job.kind in result.errors and job.kind != "inspect":
        raise InputError(result.errors[job.kind])
    return result
