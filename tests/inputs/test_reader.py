"""Damage, the failure policy's facts, sharing, and the limits."""

import errno
import gc
import multiprocessing
import os
import pickle
import shutil
import threading
import tracemalloc
from collections import Counter

import numpy as np
import pydicom
import pytest
from pydicom.encaps import encapsulate, generate_frames

from kneec_runtime.errors import RunError
from kneec_runtime.inputs import files, read_state, slices
from kneec_runtime.inputs.reader import StudyReader
from tests.support.dicom_files import DAMAGES, cut_short, edit, make_garbage, reencode
from tests.support.scenes import OLDER, SLOTS, STACK, groups

COMPRESSED = ["jpeg_lossless", "jpeg2000_lossless"]


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_slice_is_counted_once_and_follows_each_recipes_rule(scene, damage):
    path = scene.add()[3]
    damage(path)
    reading = pickle.loads(pickle.dumps(scene.check()))
    assert [entry.split(": ")[0] for entry in reading.damaged] == [f"series0/{path.name}"]
    assert (reading.degraded, reading.failed) == (None, None)
    assert list(reading.seconds) == list(reading.volumes) == ["0", "1", "2"]


@pytest.mark.parametrize("settings", [STACK, SLOTS, OLDER])
@pytest.mark.parametrize("damage", [*DAMAGES, os.remove, "folder"])
def test_a_lost_series_degrades_the_study_and_a_lost_study_fails(scene, settings, damage):
    def lose(paths):
        if damage == "folder":
            return shutil.rmtree(paths[0].parent)
        return [damage(path) for path in paths]

    coronal = scene.add("Coronal", count=2)
    lose(scene.add(count=2))
    reading = scene.check(settings)
    assert "series1" in reading.degraded and "series0" not in reading.degraded and not reading.failed
    lose(coronal)
    assert "no usable image" in scene.check(settings).failed


def test_a_missing_plane_is_not_a_loss_but_a_study_without_rows_fails(scene):
    assert "no row" in scene.check().failed
    scene.add("Axial")
    reading = scene.check()
    assert (reading.damaged, reading.degraded, reading.failed) == ((), None, None)
    assert reading.volumes["0"].present == (False, False, False, False, True)


def test_strays_are_not_slices(scene):
    folder = scene.add()[0].parent
    before = scene.pixels(STACK)
    for name in ("Thumbs.db", "._0.dcm", "notes.txt"):
        make_garbage(folder / name)
    (folder / "inner.dcm").mkdir()
    reading = scene.check()
    assert not reading.damaged and np.array_equal(reading.volumes["0"].pixels, before)


def test_an_unreadable_probe_does_not_change_what_a_series_is(scene):
    make_garbage(sorted(scene.add())[3])
    assert scene.check(SLOTS).volumes["0"].present == (True, False, False, False, False, False)


@pytest.mark.parametrize("encoding", COMPRESSED)
@pytest.mark.parametrize("damage", ["file", "stream", "garbage", "shape"])
def test_a_damaged_compressed_frame_is_never_guessed(scene, encoding, damage):
    path = scene.add()[3]
    reencode(path, encoding)
    stream = next(generate_frames(pydicom.dcmread(path).PixelData, number_of_frames=1))
    if damage == "file":
        cut_short(path)
    elif damage == "shape":
        edit(path, Rows=50)
    else:
        edit(
            path, PixelData=encapsulate([stream[:2000] if damage == "stream" else b"junk" * 9 + b"\xff\xd9"])
        )
    reading = scene.read(STACK)
    assert len(reading.damaged) == 1 and not reading.volumes["0"].pixels[3].any()


def test_a_corrupt_jpeg_precision_does_not_crash_the_process(scene):
    path = scene.add()[3]
    reencode(path, "jpeg_lossless")
    path.write_bytes(path.read_bytes().replace(b"\xff\xc3\x00\x0b\x10", b"\xff\xc3\x00\x0b\x59"))
    assert "89 bits" in scene.read(STACK).damaged[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("encoding", ["explicit", "implicit", *COMPRESSED])
def test_random_bytes_never_raise(scene, encoding):
    path = scene.add(count=2)[0]
    reencode(path, encoding)
    sound, study, noticed = path.read_bytes(), scene.study, 0
    with StudyReader(groups(STACK, SLOTS, OLDER)) as reader:
        for trial in range(120):
            data = np.frombuffer(sound, np.uint8).copy()
            data[scene.rng.integers(128, 800, 3)] = scene.rng.integers(0, 256, 3)
            path.write_bytes(data[: scene.rng.integers(900) if trial % 4 == 0 else None].tobytes())
            noticed += bool(reader.read(study).damaged)
    assert noticed > 30


def test_oversized_files_and_frames_are_refused_unread(scene):
    paths = scene.add()
    os.truncate(paths[0], files.MAX_FILE_BYTES + 1)
    edit(paths[1], Rows=60000, Columns=60000)
    reasons = scene.read(STACK).damaged
    assert len(reasons) == 2 and "128 MiB" in reasons[0] and "60000 x 60000" in reasons[1]


def test_each_needed_file_is_read_once_and_no_other_is_opened(scene, monkeypatch):
    chosen, spare = scene.add("Axial", count=12), scene.add("Axial", count=5)
    opened, open_slice = [], files.open_slice
    monkeypatch.setattr(files, "open_slice", lambda path: opened.append(path) or open_slice(path))
    scene.read(STACK, STACK.model_copy(update={"size": 16}), SLOTS)
    picked = {0, 4, 7, 11} | {0, 2, 4, 6, 8, 11}
    expected = {str(path): 1 + (index in picked) for index, path in enumerate(chosen)}
    assert Counter(opened) == expected | {str(sorted(spare)[2]): 1}


def test_many_reads_are_in_flight(scene, monkeypatch):
    scene.add(), scene.add("Coronal")
    together, open_slice = threading.Barrier(12), files.open_slice

    def open_together(path):
        together.wait(timeout=20)  # Twelve headers, and then twelve frames.
        return open_slice(path)

    monkeypatch.setattr(files, "open_slice", open_together)
    assert not scene.read(STACK.model_copy(update={"slices": (6,) * 5})).damaged


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_reader_that_has_been_used_still_works_after_a_fork(scene):
    scene.add()
    with StudyReader(groups(STACK)) as reader:
        reader.read(study := scene.study)
        child = multiprocessing.get_context("fork").Process(target=reader.read, args=(study,), daemon=True)
        child.start()
        child.join(30)
    assert child.exitcode == 0


def test_memory_follows_the_picks_and_is_returned_at_once(scene):
    (first,) = scene.add(count=1, pixels=lambda _: scene.noise((640, 1280)))
    for index in range(1, 320):
        os.link(first, first.with_name(f"{index}.dcm"))
    for index in range(1, 14):
        shutil.copytree(first.parent, first.parent.with_name(f"series{index}"), copy_function=os.link)
        scene.rows.append(f"study,series{index},1,1,{('Sagittal', 'Coronal', 'Axial')[index % 3]}")
    gc.disable()
    tracemalloc.start()
    try:
        reading = scene.read(STACK, SLOTS)
        after, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert all(reading.volumes["0"].present)
    assert peak < 100 * 2**20 and after < 8 * 2**20  # The study is 7 GB.


def test_frames_past_the_budget_are_forgotten_and_read_again(scene, monkeypatch):
    scene.add()
    decoded, decode = [], slices.decode
    monkeypatch.setattr(slices, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    monkeypatch.setattr(read_state, "FRAME_CACHE_BYTES", 2 * 48 * 48 * 2)
    scene.check(STACK, SLOTS)
    assert len(decoded) > 6


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ESTALE])
@pytest.mark.parametrize("place", ["kneec_runtime.inputs.files.open_slice", "os.scandir"])
def test_a_machine_that_runs_short_is_not_damage(scene, monkeypatch, pauses, number, place):
    scene.add()
    with monkeypatch.context() as patch, pytest.raises(RunError, match="the machine could not read"):
        patch.setattr(place, raising(OSError(number, os.strerror(number))))
        scene.read(STACK)


@pytest.mark.parametrize(
    ("encoding", "place", "error"),
    [
        ("explicit", "kneec_runtime.inputs.files.read_up_to", MemoryError()),
        ("jpeg2000", "PIL.Image.open", MemoryError()),
        ("jpeg_lossless", "SimpleITK.ReadImage", RuntimeError("std::bad_alloc")),
        ("jpeg_lossless", "pydicom.Dataset.save_as", OSError(errno.ENOSPC, "No space left on device")),
        (
            "jpeg_lossless",
            "tempfile.mkdtemp",
            FileNotFoundError(errno.ENOENT, "No usable temporary directory"),
        ),
    ],
)
def test_a_decoder_that_runs_short_is_not_damage(scene, monkeypatch, encoding, place, error):
    reencode(scene.add()[0], encoding)
    with monkeypatch.context() as patch, pytest.raises((RunError, MemoryError)):
        patch.setattr(place, raising(error))
        scene.read(STACK)
