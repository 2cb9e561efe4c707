"""Any arrays reach the lane unchanged, and the buffers' memory is bounded in bytes."""

import os
import random
import threading
from pathlib import Path

import numpy as np
import pytest

from kneec_runtime.engine.reader_service import checksum
from kneec_runtime.engine.transport import BufferPool, read_study, write_study
from kneec_runtime.errors import RunError


@pytest.fixture(params=["in memory", "in temporary files"])
def pool(request, monkeypatch):
    if request.param == "in temporary files":
        monkeypatch.delattr(os, "memfd_create", raising=False)
    pool = BufferPool(max_bytes=100_000, max_buffers=8)
    yield pool
    pool.close()


def random_array(rng):
    dtype = rng.choice(["u1", "?", "<i2", ">i4", "f2", "f4", "f8", "c8", "U3", "M8[s]"])
    array = rng.integers(0, 200, rng.integers(0, 40, rng.integers(0, 4))).astype(dtype)
    return [array, array.T, array[::2] if array.ndim else array][rng.integers(3)]


def fill(pool, size):
    buffer = pool.acquire()
    write_study(buffer.path, "study", np.zeros(size, np.uint8))
    pool.filled(buffer)
    return buffer


def test_arrays_of_any_type_and_length_arrive_unchanged_through_a_reused_buffer(pool):
    rng, buffer, received = np.random.default_rng(0), pool.acquire(), []
    sent = [{f"key{key}": random_array(rng) for key in range(rng.integers(5))} for _ in range(100)]
    for index, arrays in enumerate(sent):
        write_study(buffer.path, str(index), arrays)
        received.append(read_study(buffer.path, str(index)))
    for arrays, found in zip(sent, received, strict=True):
        assert found.keys() == arrays.keys()
        for key, array in arrays.items():
            np.testing.assert_array_equal(found[key], array)
            assert (found[key].shape, found[key].dtype.name) == (array.shape, array.dtype.name)


def test_a_buffer_that_holds_another_study_is_refused(pool):
    with pytest.raises(RunError, match="the buffer of study other holds study study"):
        read_study(fill(pool, 10).path, "other")


@pytest.mark.parametrize("sizes", [[60_000, 60_000], [1_000_000], [1] * 8])
def test_a_reader_waits_at_either_limit_until_a_study_is_predicted(pool, sizes):
    held = [fill(pool, size) for size in sizes]
    reader = threading.Thread(target=pool.acquire, daemon=True)
    reader.start()
    reader.join(0.05)
    assert reader.is_alive()
    pool.release(held[0])
    reader.join(60)
    assert not reader.is_alive()


def test_free_buffers_do_not_hoard_memory(pool):
    rng, held, paths = random.Random(0), [], set()
    for _ in range(300):
        while len(held) == 8 or sum(buffer.size for buffer in held) >= 100_000:
            pool.release(held.pop(rng.randrange(len(held))))
        held.append(fill(pool, rng.choice([10, 10, 10, 90_000])))
        paths.add(held[-1].path)
        assert sum(Path(path).stat().st_size for path in paths) < 100_000 + 91_000


@pytest.mark.parametrize("size", [1, 4096, 3 * 4096 + 5])
def test_the_checksum_sees_any_one_byte(size):
    array = np.zeros(size, np.uint8)
    blank = checksum(array)
    for index in {0, size // 2, size - 1}:
        assert checksum(np.where(np.arange(size) == index, np.uint8(1), array)) != blank
