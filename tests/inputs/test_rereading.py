"""A fault that passes changes nothing, and one that lasts costs a bounded wait."""

import errno
import os
from collections import Counter

import numpy as np
import pytest

from kneec_runtime.inputs import files
from kneec_runtime.plan import Plugin, PluginInput, Slot
from tests.support.dicom_files import DAMAGES, cut_short, halve_pixel_data, make_empty, reencode
from tests.support.scenes import OLDER, SLOTS, STACK


def assert_unharmed(reading, sound):
    assert (reading.damaged, reading.degraded, reading.failed) == ((), None, None)
    for found, expected in zip(reading.volumes.values(), sound.volumes.values(), strict=True):
        assert np.array_equal(found.pixels, expected.pixels)


def failing(function, number, when):
    """`function`, raising that error whenever `when` is true of how often it has been given this path."""
    calls = Counter()

    def call(path):
        calls[path] += 1
        if when(calls[path]):
            raise OSError(number, os.strerror(number))
        return function(path)

    return call


@pytest.mark.parametrize("number", [errno.EIO, errno.EACCES, errno.ENOENT, errno.ESTALE, errno.ETIMEDOUT])
def test_two_of_every_three_opens_and_listings_may_fail(scene, monkeypatch, pauses, number):
    scene.add(), scene.add("Coronal")
    sound = scene.read(STACK, SLOTS)
    with monkeypatch.context() as patch:
        patch.setattr(files, "open_slice", failing(files.open_slice, number, lambda count: count % 3))
        patch.setattr(os, "scandir", failing(os.scandir, number, lambda count: count % 3))
        assert_unharmed(scene.read(STACK, SLOTS), sound)
    assert not pauses


@pytest.mark.parametrize("parity", [0, 1])
def test_a_damaged_file_on_a_faltering_mount_costs_only_itself(scene, monkeypatch, pauses, parity):
    make_empty(scene.add()[2])
    expected = scene.read(STACK)
    every_other = failing(files.open_slice, errno.ESTALE, lambda count: count % 2 == parity)
    monkeypatch.setattr(files, "open_slice", every_other)
    assert scene.read(STACK).damaged == expected.damaged != ()


@pytest.mark.parametrize("number", [errno.EIO, errno.ESTALE])
def test_an_outage_of_a_second_is_waited_for(scene, monkeypatch, pauses, number):
    scene.add(count=1)
    sound = scene.read(STACK)
    monkeypatch.setattr(files, "open_slice", failing(files.open_slice, number, lambda _: sum(pauses) < 1))
    assert_unharmed(scene.read(STACK), sound)


@pytest.mark.parametrize("encoding", ["explicit", "jpeg2000_lossless"])
@pytest.mark.parametrize("short_read", [1, 2], ids=["header", "pixels"])
def test_a_read_that_ends_early_is_repeated(scene, monkeypatch, encoding, short_read):
    reencode(scene.add(count=1)[0], encoding)
    sound, read_up_to, calls = scene.read(STACK), files.read_up_to, []

    def read(file, buffer):
        calls.append(1)
        return read_up_to(file, buffer[:200] if len(calls) == short_read else buffer)

    monkeypatch.setattr(files, "read_up_to", read)
    assert_unharmed(scene.read(STACK), sound)


def test_a_frame_that_arrives_as_zeros_once_is_read_again(scene, monkeypatch):
    reencode(scene.add(count=1)[0], "jpeg2000_lossless")
    sound, read_up_to, calls = scene.read(STACK), files.read_up_to, []

    def read(file, buffer):
        calls.append(read_up_to(file, buffer))
        if len(calls) == 2:
            buffer[500:] = bytes(len(buffer) - 500)
        return calls[-1]

    monkeypatch.setattr(files, "read_up_to", read)
    assert_unharmed(scene.read(STACK), sound)


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_contents_are_not_waited_for(scene, pauses, damage):
    for path in scene.add():
        damage(path)
    assert scene.read(STACK, SLOTS).failed and not pauses


def test_a_lasting_error_is_damage_after_one_wait_for_the_whole_study(scene, monkeypatch, pauses):
    scene.add(count=40)
    monkeypatch.setattr(files, "open_slice", failing(files.open_slice, errno.EIO, lambda _: True))
    monkeypatch.setattr("kneec_runtime.inputs.reader.IO_THREADS", 1)  # so that the pauses add up
    reading = scene.read(STACK, SLOTS)
    assert reading.failed and len(reading.damaged) == 40 and "Input/output error" in reading.damaged[0]
    assert sum(pauses) == pytest.approx(files.MAX_WAIT_SECONDS)


@pytest.mark.parametrize("settings", [STACK, SLOTS, OLDER])
@pytest.mark.parametrize("damage", [cut_short, make_empty])
@pytest.mark.parametrize(("count", "is_lost"), [(3, False), (4, True)])
def test_a_slot_that_loses_most_of_its_picks_is_lost(scene, settings, damage, count, is_lost):
    scene.add("Coronal")
    for path in scene.add()[6 - count :]:
        damage(path)
    if settings is OLDER:  # Its first pick decides the shape, which would lose the others too.
        settings = OLDER.model_copy(update={"size": 48})
    reading = scene.check(settings)
    assert reading.degraded == ("most slices of series series1 could not be used" if is_lost else None)
    assert not reading.failed


def test_picks_that_a_damaged_first_pick_turns_into_zeros_are_lost(scene):
    scene.add("Coronal")
    halve_pixel_data(scene.add()[0])
    assert "series1" in scene.check(SLOTS.model_copy(update={"older_rules": ("undecodable",)})).degraded


def constant_plugin(value, present):
    source = f"""
import numpy as np
from kneec_runtime.inputs.volume import Volume

def read(study, settings):
    study.series[0].slices[0].pixels()
    return Volume(np.full((3, 32, 32), {value}, np.uint8), ({present},))
"""
    return PluginInput(code=Plugin(file="mine.py", function="read", source=source), slices=(3,), size=32)


@pytest.mark.parametrize(
    "blind",
    [
        SLOTS.model_copy(update={"slots": (Slot(plane="axial"),)}),
        constant_plugin(0, False),
        constant_plugin(0, True),
        constant_plugin(128, True),
    ],
    ids=["no series fits", "absent", "zeros", "grey"],
)
def test_a_group_without_an_image_degrades_the_study(scene, blind):
    scene.add()
    reading = scene.read(STACK, blind)
    assert (reading.blank, reading.degraded, reading.failed) == (("1",), "input 1 got no image", None)
