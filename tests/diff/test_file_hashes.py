"""A checkpoint is hashed once, and again whenever it may have changed."""

import os
import time

import pytest

from kneec.base import file_hashes
from kneec.base.file_hashes import cached_sha256
from kneec.base.files import file_sha256


@pytest.fixture
def reads(monkeypatch):
    paths = []
    monkeypatch.setattr(file_hashes, "file_sha256", lambda path: paths.append(path) or file_sha256(path))
    return paths


def test_an_untouched_file_is_read_once_and_one_replaced_under_its_old_time_again(
    tmp_path, reads, monkeypatch
):
    monkeypatch.setattr(file_hashes, "SETTLING_SECONDS", -1)
    (path := tmp_path / "a.pt").write_bytes(b"first")
    assert cached_sha256(path) == cached_sha256(path) == file_sha256(path)
    assert len(reads) == 1
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        time.sleep(0.005)
        path.write_bytes(b"other")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached_sha256(path) == file_sha256(path)


def test_a_file_that_was_just_written_is_not_remembered(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(file_hashes, "SETTLING_SECONDS", 3600)
    (path := tmp_path / "a.pt").write_bytes(b"first")
    assert cached_sha256(path) == cached_sha256(path)
    assert len(reads) == 2
