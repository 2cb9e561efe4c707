"""What the reader counts of a study besides damage."""

import numpy as np
import pytest

from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms
from tests.support.dicom_files import edit
from tests.support.scenes import AXES, COMPETITION, SLOTS, STACK, groups


def same_pixels(one, other):
    return all(np.array_equal(one.volumes[name].pixels, other.volumes[name].pixels) for name in one.volumes)


def respell(scene, spelling):
    scene.rows = [f"{row.rpartition(',')[0]},{spelling}" for row in scene.rows]


@pytest.mark.parametrize("spelling", ["SAG", "Sagital", "", "nan", "Oblique", "2"])
def test_an_unknown_plane_comes_from_the_orientation_and_is_counted(scene, spelling):
    for plane in AXES:
        scene.add(plane)
    sound = scene.read(STACK, SLOTS)
    respell(scene, spelling)
    reading = scene.read(STACK, SLOTS)
    assert same_pixels(reading, sound) and not reading.degraded
    assert (sound.irregular, reading.irregular) == ((), ("plane_from_orientation",))


def test_an_oblique_series_takes_the_nearest_plane_of_most_of_its_slices(scene):
    paths = scene.add(ImageOrientationPatient=[0.6, 0.8, 0, 0, 0, -1])
    edit(sorted(paths)[3], ImageOrientationPatient=list(AXES["Axial"]))
    respell(scene, "")
    assert scene.read(STACK).volumes["0"].present == (True, False, False, False, False)


@pytest.mark.parametrize(
    ("spelling", "kind", "is_present"),
    [("COR", "plane_from_orientation", True), ("?", "series_without_plane", False)],
)
def test_without_an_orientation_an_abbreviation_is_enough(scene, spelling, kind, is_present):
    scene.add("Coronal", ImageOrientationPatient=None)
    respell(scene, spelling)
    reading = scene.read(STACK)
    assert (reading.irregular, reading.volumes["0"].present[2]) == ((kind,), is_present)


def test_a_repeated_row_is_counted_and_fills_no_second_slot(scene):
    scene.add()
    sound = scene.read(STACK)
    scene.rows *= 2
    reading = scene.read(STACK)
    assert same_pixels(reading, sound) and reading.irregular == ("odd_table_row",)


def other_plane(scene):
    edit(scene.add()[0], ImageOrientationPatient=list(AXES["Axial"]))


def changed_slices(tags_of):
    def make(scene):
        for index, path in enumerate(scene.add()):
            edit(path, **tags_of(index))

    return make


def at(xs):
    return changed_slices(lambda index: {"ImagePositionPatient": [xs[index], -80, 80]})


STUDIES = {
    "a slice of another plane": (other_plane, "localiser"),
    "a scout": (lambda scene: scene.add(SeriesDescription="AAKnee_Scout pd fs"), "localiser"),
    "an image type": (lambda scene: scene.add(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), "localiser"),
    "a first slice of another shape": (
        lambda scene: edit(scene.add("Axial")[0], scene.noise((48, 50))),
        "mixed_shapes",
    ),
    "two echo times": (changed_slices(lambda index: {"EchoTime": (15, 90)[index % 2]}), "two_echoes"),
    "positions twice": (at([40, 40, 44, 44, 48, 48]), "two_echoes"),
    "two slabs": (at([-78, -74, -70, 70, 74, 78]), "both_knees"),
    "one wide slab": (at([-125, -75, -25, 25, 75, 125]), "both_knees"),
    "a series of each": (lambda scene: (scene.add(), scene.add("Coronal", centre_x=-70)), "both_knees"),
    "two tags": (lambda scene: (scene.add(Laterality="L"), scene.add("Axial", Laterality="R")), "both_knees"),
    "a wide frame": (lambda scene: scene.add("Coronal", centre_x=-80, PixelSpacing=[7, 7]), "both_knees"),
    "a knee at the isocentre": (at([-50, -30, -10, 10, 30, 50]), None),
    "one echo, written two ways": (changed_slices(lambda index: {"EchoTime": 30 + index / 100}), None),
    "a word with loc in it": (lambda scene: scene.add(SeriesDescription="pd fs block"), None),
}


@pytest.mark.parametrize("name", STUDIES)
def test_a_localiser_two_echoes_or_both_knees_are_counted_and_the_recipes_stay(scene, name):
    make, kind = STUDIES[name]
    make(scene)
    reading = scene.check(STACK, SLOTS)
    assert (reading.irregular, reading.degraded) == ((kind,) if kind else (), None)


def test_a_localiser_that_no_recipe_takes_is_not_counted(scene):
    scene.add("Axial"), scene.add("Axial", count=3, SeriesDescription="localizer")
    assert scene.read(STACK, SLOTS).irregular == ()


def test_ordinary_studies_are_not_counted(tmp_path):
    write_phantoms(tmp_path, COMPETITION, 4, scale=0.1)
    with StudyReader(groups(STACK, SLOTS)) as reader:
        assert [reader.read(study).irregular for study in list_studies(tmp_path, COMPETITION, "test")] == [
            ()
        ] * 4
