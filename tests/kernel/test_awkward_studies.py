"""One kernel run over studies that each have an oddity."""

import shutil

import numpy as np
import pytest
import torch

from tests.support import dicom_files
from tests.support.oracle_runs import Oracle
from tests.support.scenes import Scene, brightness_order, numbered, write_tables

FAMILIES = ["window", "gated", "slot", "token"]


def three_planes(scene, **options):
    return [path for plane in ("Sagittal", "Coronal", "Axial") for path in scene.add(plane, **options)]


def knee_at(centre_x):
    def make(scene):
        grain = scene.noise(high=50)
        three_planes(scene, count=8, pixels=lambda index: numbered(index) + grain, centre_x=centre_x)

    return make


def mixed_shapes(scene):
    three_planes(scene, pixels=lambda index: scene.noise((48, 64) if index % 3 else (40, 40)))


def strays(scene):
    folder = three_planes(scene)[0].parent
    for name in ("notes.txt", ".DS_Store", "DICOMDIR"):
        dicom_files.make_garbage(folder / name)


def huge(scene):
    wide = scene.noise((640, 1280))
    scene.add("Sagittal", count=320, pixels=lambda index: scene.noise((24, 24)))
    scene.add("Coronal", count=11, pixels=lambda index: np.roll(wide, 99 * index))
    for index in range(12):
        scene.add(("Sagittal", "Coronal", "Axial")[index % 3], flag=index % 2, count=3)


def damaged(damage):
    return lambda scene: damage(three_planes(scene)[2])


ODDITIES = {
    # Scene shuffles the names, runs InstanceNumber backwards, and writes flags (1, 0).
    "left-by-its-centre": knee_at(40),
    "right": knee_at(-90),
    "past-2-to-the-24": lambda scene: scene.add(count=30, pixels=lambda _: scene.noise((768, 768))),
    "huge": huge,
    "signed": lambda scene: three_planes(scene, pixels=lambda _: scene.noise(low=-1871, dtype=np.int16)),
    "rescaled": lambda scene: three_planes(scene, RescaleSlope=70.5, RescaleIntercept=-12),
    "monochrome1": lambda scene: three_planes(scene, PhotometricInterpretation="MONOCHROME1"),
    "mixed-shapes": mixed_shapes,
    "no-geometry": lambda scene: three_planes(scene, ImagePositionPatient=None, PixelSpacing=None),
    "one-plane": lambda scene: scene.add("Coronal"),
    "strays": strays,
    "half-pixels": damaged(dicom_files.halve_pixel_data),
    "multi-frame": damaged(dicom_files.make_multi_frame),
    "not-dicom": damaged(dicom_files.make_garbage),
}


def signed_study(zoo, uid):
    scene = Scene(zoo.data, uid)
    return scene, three_planes(scene, pixels=lambda _: scene.noise(low=-900, dtype=np.int16))


@pytest.fixture(scope="module")
def outcome(shared_zoo, tmp_path_factory):
    zoo = shared_zoo.copy(tmp_path_factory.mktemp("awkward"))
    shutil.rmtree(zoo.data)
    scenes = [Scene(zoo.data, uid, seed) for seed, uid in enumerate(ODDITIES)]
    for scene in scenes:
        ODDITIES[scene.uid](scene)
    for encoding in dicom_files.ENCODINGS:
        scene, paths = signed_study(zoo, encoding)
        scenes.append(scene)
        for path in paths:
            dicom_files.reencode(path, encoding)
    write_tables(scenes)
    (zoo.data / "test.csv").write_text("\n".join(["StudyInstanceUID", *sorted(s.uid for s in scenes)]))

    (zoo.root / "catalog.lock").unlink()
    plan = zoo.plan(FAMILIES)
    oracle = Oracle(zoo, plan)  # before the findings of a checkpoint are put in another order
    saved = torch.load(zoo.weights / "window0.pt")
    saved["lab"].reverse()
    for key in ("clsW", "clsb", "att.3.weight", "att.3.bias"):
        saved["model"][key] = saved["model"][key].flip(0)
    torch.save(saved, zoo.weights / "window0.pt")
    return zoo.run(plan, keep_volumes=True), oracle


@pytest.mark.parametrize("study", [*ODDITIES, "explicit"])
def test_it_is_predicted_as_the_oracle_does(outcome, study):
    run, oracle = outcome
    assert oracle.sees_the_same(run, study)
    assert oracle.gap(run, study) < 1e-3


@pytest.mark.parametrize("encoding", dicom_files.ENCODINGS)
def test_the_encoding_changes_nothing(outcome, encoding):
    run, _ = outcome
    np.testing.assert_allclose(run.submission[encoding], run.submission["explicit"], atol=1e-6)


def test_slices_are_in_geometric_order_and_only_a_right_knee_is_reversed(outcome):
    run, _ = outcome
    left, right = run.volumes("left-by-its-centre"), run.volumes("right")
    assert (
        brightness_order(left["stack"][0][:5]) == brightness_order(right["stack"][0][:5]) == [0, 1, 2, 3, 4]
    )
    assert brightness_order(left["slots"][0][:5]) == [0, 1, 2, 3, 4]
    assert brightness_order(right["slots"][0][:5]) == [4, 3, 2, 1, 0]


def test_damaged_files_are_counted_and_no_study_is_lost(outcome):
    damage = outcome[0].receipt.damage
    assert sorted(text.split("/")[0] for text in damage.examples) == [
        "half-pixels",
        "multi-frame",
        "not-dicom",
    ]
    assert (damage.slices, damage.degraded, damage.failed) == (3, {}, {})


def test_the_samples_order_wins(outcome):
    assert list(outcome[0].submission) == [*ODDITIES, *dicom_files.ENCODINGS]
