"""A cached volume is used only while it is what the study's files would give."""

import os
import shutil

import numpy as np
import pytest

from kneec_runtime.training_cache import CacheEntry
from tests.support.dicom_files import edit, reencode
from tests.support.scenes import STACK


def entry(scene):
    return CacheEntry(scene.root / "cache", scene.study)


def cached(scene, format):
    """Caches the study as it is now, and returns the volume's pixels and the cache's file."""
    volume = scene.read(STACK).volumes["0"]
    entry(scene).save(volume)
    (file,) = (scene.root / "cache").iterdir()
    if format == 1:
        np.savez(file, format=1, pixels=volume.pixels, present=volume.present)
        written = max(path.stat().st_ctime_ns for path in scene.study.folder.rglob("*")) + 1
        os.utime(file, ns=(written, written))  # A file system's clock may not have ticked since the slices.
    return volume.pixels, file


def unpack_one_more(scene, paths):
    os.utime(shutil.copy(paths[0], paths[0].with_name("late.dcm")), (0, 0))


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize(
    "change",
    [unpack_one_more, lambda _, paths: paths[0].unlink(), lambda scene, paths: edit(paths[0], scene.noise())],
    ids=["added", "removed", "replaced"],
)
def test_a_study_whose_files_changed_is_read_again(scene, format, change):
    paths = scene.add()
    cached(scene, format)
    change(scene, paths)
    assert entry(scene).load() is None


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_an_unchanged_or_deleted_study_comes_from_the_cache(scene, format, is_deleted):
    scene.add()
    pixels, file = cached(scene, format)
    if is_deleted:
        shutil.rmtree(scene.study.folder)
    for _ in range(2):
        assert np.array_equal(entry(scene).load()["pixels"], pixels)
    assert np.load(file)["format"] == (format if is_deleted else 2)


@pytest.mark.parametrize("difference", ["plane", "encoding"])
def test_format_1_is_not_trusted_where_its_reader_may_have_given_other_pixels(scene, difference):
    paths = scene.add()
    if difference == "plane":
        scene.rows[0] = scene.rows[0].replace("Sagittal", "SAG")
    else:
        reencode(paths[2], "jpeg2000_lossless")
    cached(scene, 1)
    assert entry(scene).load() is None


@pytest.mark.parametrize("length", [0, 2, 5000])
def test_a_cache_file_that_was_cut_short_is_made_again(scene, length):
    scene.add()
    os.truncate(cached(scene, 2)[1], length)
    assert entry(scene).load() is None
