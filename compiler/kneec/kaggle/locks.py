"""Locks in the user's cache folder, which keep two commands from doing one thing twice."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from kneec.base.cache import cache_folder
from kneec.kaggle.progress import note
from kneec_runtime.plan import digest


@contextmanager
def exclusive_lock(subject: str) -> Iterator[None]:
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
