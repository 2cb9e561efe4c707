"""Caches the SHA-256 of large files, such as checkpoints, until they change."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from kneec.base.files import file_sha256
from kneec.base.writing import write_file

SETTLING_SECONDS = 2.0
"""A file younger than this is not cached, as it could change again within the same rounded timestamp."""


def cached_sha256(path: Path) -> str:
    """Returns the file's SHA-256, from the user's cache if its size, inode and timestamps are unchanged."""
    from platformdirs import user_cache_path  # Commands that hash nothing need not wait for it.

    stat = path.stat()
    # Unlike the modification time, the change time cannot be set back by `cp -p` or `rsync -t`.
    version = f"format 1: {stat.st_size} {stat.st_ino} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    record = user_cache_path("kneec") / "hashes" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    with suppress(OSError, ValueError):
        known_version, sha256 = record.read_text(encoding="ascii").splitlines()
        if known_version == version:
            return sha256
    is_settled = time.time() - max(stat.st_mtime, stat.st_ctime) > SETTLING_SECONDS
    sha256 = file_sha256(path)
    if is_settled:
        with suppress(OSError):  # A cache that cannot be written only costs time.
            write_file(record, f"{version}\n{sha256}\n")
    return sha256
