"""The user's cache folder, and the locks in it that keep two commands from doing one thing twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from kneec.kaggle.progress import note
from kneec_runtime.plan import digest


def cache_folder(name: str) -> Path:
    folder = platformdirs.user_cache_path("kneec") / name
    # It holds private weights and the addresses of unfinished uploads.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def exclusive(subject: str) -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    lock = filelock.FileLock(cache_folder("locks") / digest(subject)[:32])
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        note(f"waiting for another kneec that is busy with {subject}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
