"""Both recipes against the oracle, and against hand-worked cases that hold the oracle too."""

import cv2
import numpy as np
import pytest

from kneec_runtime.inputs.area import resize_area
from kneec_runtime.inputs.contrast import is_fat_suppressed, is_fluid
from kneec_runtime.inputs.frames import Frame, StoredPixels, percentiles
from kneec_runtime.inputs.header_reading import read_header
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.plan import Slot, SlotsInput, StackInput
from tests.support.dicom_files import edit, halve_pixel_data
from tests.support.oracle_pixels import pixels_agree, slots_volume, stack_volume
from tests.support.scenes import COMPETITION, OLDER, SLOTS, STACK, brightness_order, numbered, read_checked

ASCENDING, DESCENDING = [0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]


def changed(settings, **values):
    return settings.model_copy(update=values)


def older(*rules):
    return changed(SLOTS, older_rules=rules)


@pytest.mark.parametrize("seed", range(5))
def test_phantoms_agree_with_the_oracle(tmp_path, seed):
    write_phantoms(tmp_path, COMPETITION, 1, seed=seed, scale=0.2)
    stack = StackInput(slices=(18, 14, 12, 8, 12), span=(0.02, 0.98), crop_mm=140, size=64)
    slots = SlotsInput(slices=12, span=(0.2, 0.8), crop_mm=130, size=64)
    own = tuple(Slot(plane=plane, fat_suppressed=True) for plane in ("sagittal", "coronal", "axial"))
    radimagenet = changed(OLDER, slots=own, crop_mm=None, span=(0.12, 0.88), size=112)
    (study,) = list_studies(tmp_path, COMPETITION, "test")
    reading = read_checked(tmp_path, study, stack, changed(stack, size=150), slots, radimagenet, OLDER)
    assert (reading.damaged, reading.degraded, reading.failed) == ((), None, None)


@pytest.mark.parametrize("mistake", [{"crop_mm": 135}, {"span": (0.1, 0.9)}])
def test_a_wrong_crop_or_span_fails_the_same_comparison(tmp_path, mistake):
    write_phantoms(tmp_path, COMPETITION, 1, scale=0.15)
    (study,) = list_studies(tmp_path, COMPETITION, "test")
    stack, slots = read_checked(tmp_path, study, STACK, SLOTS).volumes.values()
    assert not pixels_agree(
        stack.pixels, stack_volume(tmp_path, "test", study.uid, changed(STACK, **mistake))
    )
    assert not pixels_agree(
        slots.pixels, slots_volume(tmp_path, "test", study.uid, changed(SLOTS, **mistake))[0]
    )


@pytest.mark.parametrize("seed", range(20))
def test_percentiles_are_numpys(seed):
    rng = np.random.default_rng(seed)
    frames = []
    for dtype in rng.choice(["u1", "u2", "i2", "i4"], rng.integers(1, 5)):
        limits = np.iinfo(dtype)
        array = rng.integers(limits.min, limits.max, rng.integers(1, 30, 2), endpoint=True).astype(dtype)
        frames += [Frame(StoredPixels(array), rng.normal(0, 9), rng.normal(0, 99))] * rng.integers(1, 4)
    values = np.concatenate(
        [(frame.stored.array * frame.slope + frame.intercept).ravel() for frame in frames]
    )
    assert percentiles(frames, (0, 1, 2, 98, 100)) == pytest.approx(np.percentile(values, (0, 1, 2, 98, 100)))


@pytest.mark.parametrize("side", [1, 31, 32, 48, 49, 71, 96, 144, 301])
def test_area_resize_settles_ties_as_float64_does(side):
    """A window of 510 puts every other value on a step, and a third of the image is saturated."""
    stored = np.random.default_rng(side).integers(0, 510, (side, side)).astype(np.uint16)
    stored[: side // 3] = 600
    exact = cv2.resize(np.clip(stored / (510 + 1e-6), 0, 1), (48, 48), interpolation=cv2.INTER_AREA)
    found = resize_area(Frame(StoredPixels(stored)).windowed(0, 510 + 1e-6), 48)
    assert pixels_agree(found, (255 * exact).astype(np.uint8))


@pytest.mark.parametrize("shape", [(48, 48), (20, 28), (130, 70)])
def test_slots_resizes_as_torch_does(scene, shape):
    import torch

    images = scene.noise((6, *shape))
    scene.add(pixels=images.__getitem__)
    low, high = np.percentile(images, [1, 99])
    scaled = torch.tensor(np.clip((images - low) / (high - low), 0, 1))
    expected = torch.nn.functional.interpolate(scaled[None], (32, 32), mode="bilinear")[0]
    assert pixels_agree(
        scene.pixels(changed(SLOTS, crop_mm=None))[:6], (255 * expected).round().byte().numpy()
    )


def test_order_is_geometric_whatever_the_names_and_instance_numbers(scene):
    scene.add(pixels=numbered)
    assert brightness_order(scene.pixels(STACK)[:6]) == ASCENDING
    assert brightness_order(scene.pixels(SLOTS)[:6]) == ASCENDING
    assert brightness_order(scene.pixels(older("order"))[:6]) == DESCENDING


def test_without_geometry_order_goes_by_instance_number_and_then_by_name(scene):
    paths = scene.add(pixels=numbered, ImagePositionPatient=None)
    for settings in (STACK, SLOTS, OLDER):
        assert brightness_order(scene.pixels(settings)[:6]) == DESCENDING
    edit(paths[0], InstanceNumber=None)
    assert brightness_order(scene.pixels(STACK)[:6]) == [0, 5, 4, 3, 2, 1]
    assert brightness_order(scene.pixels(SLOTS)[:6]) == [paths.index(path) for path in sorted(paths)]


def test_the_older_order_falls_back_to_natural_names(scene):
    paths = scene.add(count=12, pixels=numbered, ImagePositionPatient=None, InstanceNumber=None)
    natural = [paths.index(path) for path in sorted(paths, key=lambda path: int(path.stem))]
    assert brightness_order(scene.pixels(changed(OLDER, slices=12))[:12]) == natural


def test_stack_picks_round_half_to_even(scene):
    scene.add(pixels=numbered)
    picks = scene.pixels(changed(STACK, slices=(3, 1, 1, 1, 1)))[:3, 9, 9]
    assert np.round(picks / 51).tolist() == [0, 2, 5]


def test_slots_picks_drop_repeats_and_pad_with_the_last(scene):
    scene.add(count=4, pixels=numbered)
    assert scene.pixels(SLOTS)[:6, 0, 0].tolist() == [0, 85, 170, 255, 255, 255]


@pytest.mark.parametrize(
    ("flags", "expected"), [((0, 1, 1), [1, 0]), ((0, 0), [0, 1]), (("", 0, 1), [2, 1]), ((1, "", 0), [0, 2])]
)
def test_stack_takes_the_first_matching_unused_series(scene, flags, expected):
    for index, flag in enumerate(flags):
        bright_third = np.zeros((48, 48), np.uint16)
        bright_third[:, 16 * index : 16 * index + 16] = 900
        scene.add(flag=flag, count=1, pixels=[bright_third].__getitem__)
    pixels = scene.pixels(STACK)
    assert [pixels[first, 0, [4, 16, 28]].argmax() for first in (0, 6)] == expected


def test_slots_ignores_the_flags_and_takes_the_longest_series(scene):
    scene.add(flag=1, count=6, SeriesDescription="pd fs")
    scene.add(flag=0, count=7, pixels=numbered, SeriesDescription="T2-STIR")
    scene.add(flag=1, count=7, SeriesDescription="pd fs")
    volume = scene.check(SLOTS).volumes["0"]
    assert volume.present == (True, False, False, False, False, False)
    assert not volume.pixels[:6].std(axis=(1, 2)).any()


def test_the_older_fallback_fills_only_non_fluid_slots(scene):
    scene.add(SeriesDescription="pd")
    assert scene.check(SLOTS).volumes["0"].present == (False, False, False, True, False, False)
    assert scene.check(older("fallback")).volumes["0"].present == (False, False, False, True, False, True)


@pytest.mark.parametrize(
    ("tags", "fluid", "fat"),
    [
        ({"SeriesDescription": "SAG_PD.FS"}, True, True),
        ({"SeriesDescription": "t1 t2"}, True, False),
        ({"SeriesDescription": "offset", "SequenceName": "Densite"}, True, False),
        ({"SeriesDescription": "T1W Fat-Sat", "RepetitionTime": 3000}, False, True),
        ({"SeriesDescription": "pdfs lower"}, False, False),
        ({"SequenceName": "water excitation", "ScanningSequence": ["SE", "GR"], "EchoTime": 90}, False, True),
        ({"RepetitionTime": 799, "EchoTime": 90, "ScanOptions": ["SP", "FAT_SAT"]}, False, True),
        ({"RepetitionTime": 800, "ScanOptions": "FSA_GEMS"}, True, False),
        ({"EchoTime": 61}, True, False),
        ({"EchoTime": 60}, False, False),
    ],
)
def test_contrast(scene, tags, fluid, fat):
    (path,) = scene.add(count=1, **({"SeriesDescription": None} | tags))
    header = read_header(str(path))
    assert (is_fluid(header), is_fat_suppressed(header)) == (fluid, fat)
    scene.check(SLOTS)


@pytest.mark.parametrize(
    ("centre_x", "tag", "rules", "right"),
    [
        (40, None, (), False),  # The corner is at -40 mm.
        (40, "", ("side",), True),
        (-21, "B", (), True),
        (-19, None, (), False),
        (40, "R", (), True),
        (-40, "L", ("side",), False),
    ],
)
def test_right_knees_are_mirrored(scene, centre_x, tag, rules, right):
    ramp = np.tile(np.arange(48, dtype=np.uint16), (48, 1))
    scene.add("Sagittal", pixels=numbered, centre_x=centre_x)
    for plane in ("Coronal", "Axial"):
        scene.add(plane, pixels=lambda index: ramp + index, centre_x=centre_x, Laterality=tag)
    sagittal, coronal, axial = np.split(scene.pixels(older(*rules))[:18], 3)
    assert brightness_order(sagittal) == (DESCENDING if right else ASCENDING)
    for block in (coronal, axial):
        assert brightness_order(block) == ASCENDING
        assert (block[0, 0, 0] > block[0, 0, -1]) == right


def test_each_recipe_has_its_rule_for_an_undecodable_pick(scene):
    halve_pixel_data(scene.add(pixels=lambda index: numbered(index + 1))[2])
    assert not scene.pixels(STACK)[2].any()
    assert scene.pixels(SLOTS)[:6, 0, 0].tolist() == [0, 51, 51, 153, 204, 255]
    assert scene.pixels(older("undecodable"))[2].max() == 0


def test_under_the_older_rule_an_undecodable_first_pick_blanks_the_slot(scene):
    halve_pixel_data(scene.add()[0])
    volume = scene.check(older("undecodable")).volumes["0"]
    assert volume.present[0] and not volume.pixels.any()
