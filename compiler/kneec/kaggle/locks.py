"""File locks that keep two kneec processes from pushing or uploading the same thing at once."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from kneec.base.cache import cache_folder
from kneec.kaggle.progress import note
from kneec_runtime.plan import digest


@contextmanager
def exclusive_lock(subject: str) -> Iterator[None]:
    """Holds the lock for `subject`, waiting for it if needed.

    The lock is released even if the process dies.
    """
    lock = filelock.FileLock(cache_folder("locks") / digest(subject)[:32])
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        note(f"waiting for another kneec command that is working on {subject}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
