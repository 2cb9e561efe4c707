"""Every way in which a sound file may store its pixels."""

import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest

from kneec_runtime.errors import RunError
from kneec_runtime.inputs import selftest
from kneec_runtime.inputs.header_reading import FIRST_READ_BYTES, read_header
from tests.inputs.header_fuzzing import stored_values
from tests.support.dicom_files import ENCODINGS, edit, reencode, write_slice
from tests.support.scenes import SLOTS, STACK

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


@pytest.mark.parametrize(
    "variant",
    ["", "_implicit", "_jp2klossless", "_RLE", "_bigendian", "_expb", "_jpeg_ls_lossless", "_padded"],
)
def test_pydicoms_samples_read_the_same(variant):
    expected = pydicom.dcmread(SAMPLES / "MR_small.dcm").pixel_array
    assert np.array_equal(stored_values(SAMPLES / f"MR_small{variant}.dcm"), expected)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_mr_small_reads_the_same_in_every_listed_encoding(tmp_path, encoding):
    path = shutil.copy(SAMPLES / "MR_small.dcm", tmp_path)
    reencode(path, encoding)
    assert np.array_equal(stored_values(path), stored_values(SAMPLES / "MR_small.dcm"))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("dtype", "bits", "precision"),
    [(dtype, *depth) for dtype in ("i2", "u2") for depth in ((12, 12), (12, 16), (13, 13), (16, 16))]
    + [("u2", 8, 8), ("u1", 8, 8)],
)
def test_every_encoding_gives_the_stored_values(scene, encoding, dtype, bits, precision):
    low = -(2 ** (bits - 1)) if dtype == "i2" else 0
    pixels, path = scene.noise((40, 56), low, low + 2**bits, dtype), scene.root / "slice.dcm"
    tags = {"PhotometricInterpretation": "MONOCHROME1", "RescaleSlope": 3.5, "RescaleIntercept": -7}
    write_slice(path, pixels, BitsStored=bits, **tags)
    reencode(path, encoding, precision)
    assert np.array_equal(stored_values(path), pixels)


def test_a_series_of_mixed_encodings_gives_the_same_volumes(scene):
    paths = scene.add(
        pixels=lambda _: scene.noise(low=-1871, dtype="i2"), RescaleSlope=70, RescaleIntercept=9
    )
    before = scene.check(STACK, SLOTS)
    for path, encoding in zip(paths, ENCODINGS, strict=True):
        reencode(path, encoding)
    after = scene.read(STACK, SLOTS)
    assert all(np.array_equal(after.volumes[name].pixels, before.volumes[name].pixels) for name in "01")


@pytest.mark.parametrize(("dtype", "expected"), [("u2", [5, 4095, 2048]), ("i2", [5, -1, -2048])])
def test_bits_above_bits_stored_are_ignored(tmp_path, dtype, expected):
    write_slice(tmp_path / "a.dcm", np.array([[0xA005, 0x0FFF, 0x7800]], "u2").view(dtype), BitsStored=12)
    assert stored_values(tmp_path / "a.dcm").tolist() == [expected]


def lookup_table():
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [1500, 100, 16])
    item.add_new("LUTData", "OW", (np.arange(1500) ** 1.5).astype("u2").tobytes())
    return [item]


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleSlope": 70.8, "RescaleIntercept": -1024},
        {"RescaleSlope": -2, "RescaleIntercept": 5, "PhotometricInterpretation": "MONOCHROME1"},
        {"RescaleSlope": 0, "RescaleIntercept": 700},
        {"RescaleSlope": 3},
        {"RescaleIntercept": 900},
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"ModalityLUTSequence": lookup_table(), "RescaleSlope": 2, "RescaleIntercept": 0},
        {"ModalityLUTSequence": [], "RescaleSlope": 2, "RescaleIntercept": 0},
        {"PixelSpacing": None},
        {"PixelSpacing": ""},
        {"PixelSpacing": [0, 0]},
        {"PixelSpacing": [-1, 1]},
        {"PixelSpacing": [9, 9]},
        {"ImageOrientationPatient": None},
        {"ImagePositionPatient": [1, 2]},
        {"NumberOfFrames": 1},
    ],
    ids=lambda tags: "+".join(tags),
)
@pytest.mark.parametrize("some", [slice(None), slice(2, 4)], ids=["all", "two"])
def test_tags_on_a_series_or_part_of_it(scene, tags, some):
    for path in scene.add()[some]:
        edit(path, **tags)
    assert not scene.check().damaged


@pytest.mark.parametrize(
    ("shape", "low", "high", "dtype"),
    [
        ((48, 48), -1871, 900, "i2"),
        ((48, 48), 65000, 65536, "u2"),
        ((48, 48), 0, 256, "u1"),
        ((48, 48), -(2**20), 2**20, "i4"),
        ((48, 48), 777, 778, "u2"),
        ((37, 91), 0, 999, "u2"),
        ((1, 1), 0, 999, "u2"),
    ],
)
@pytest.mark.parametrize("some", [slice(None), slice(0, 2), slice(3, 4)], ids=["all", "first", "one"])
def test_value_ranges_and_mixed_shapes(scene, shape, low, high, dtype, some):
    for path in scene.add()[some]:
        edit(path, scene.noise(shape, low, high, dtype))
    assert not scene.check().damaged


def test_more_than_2_to_the_24_values(scene):
    image = scene.noise((768, 768))
    scene.add(count=29, pixels=lambda index: image + 10 * index)
    stack = STACK.model_copy(update={"slices": (29, 1, 1, 1, 1)})
    scene.check(stack, SLOTS.model_copy(update={"slices": 29, "crop_mm": None}))


@pytest.mark.parametrize("encoding", ["explicit", "implicit"])
@pytest.mark.parametrize("undefined_lengths", [False, True])
@pytest.mark.parametrize("padding", [0, FIRST_READ_BYTES - 700, 40 * FIRST_READ_BYTES])
def test_long_headers_and_nested_look_alikes(scene, encoding, undefined_lengths, padding):
    (path,) = scene.add(count=1)
    dataset = pydicom.dcmread(path)
    icon = pydicom.Dataset()
    icon.Rows = icon.Columns = icon.InstanceNumber = 2
    icon.add_new("PixelData", "OW", bytes(8))
    outer = pydicom.Dataset()
    outer.ReferencedImageSequence = [icon, pydicom.Dataset()]
    dataset.IconImageSequence = [outer, icon]
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = undefined_lengths
    icon.is_undefined_length_sequence_item = outer.is_undefined_length_sequence_item = undefined_lengths
    dataset.private_block(0x0019, "kneec", create=True).add_new(1, "OB", b"x" * padding)
    dataset.save_as(path)
    reencode(path, encoding)
    header = read_header(str(path))
    assert np.array_equal(stored_values(path), dataset.pixel_array)
    assert (header.number("InstanceNumber"), header.get("SeriesDescription")) == (1, "pd_fs")
    assert header.get((0x0019, 0x1001), b"") == b"x" * padding


@pytest.mark.filterwarnings("ignore")
def test_headers_agree_with_pydicom_on_its_own_files():
    compared = 0
    for path in sorted(SAMPLES.glob("*.dcm")):
        header = read_header(str(path))
        if header.complete:
            dataset = pydicom.dcmread(path, stop_before_pixels=True)
            assert header.shape == (dataset.get("Rows", 0), dataset.get("Columns", 0)), path.name
            assert header.number("InstanceNumber") == dataset.get("InstanceNumber"), path.name
            compared += 1
    assert compared > 50


def test_the_decoders_pass_their_self_test():
    selftest.check_decoders()


@pytest.mark.parametrize(
    ("decoder", "name"), [("SimpleITK.ReadImage", "JPEG Lossless"), ("PIL.Image.open", "JPEG 2000")]
)
def test_a_broken_decoder_fails_the_self_test(monkeypatch, decoder, name):
    monkeypatch.setattr(decoder, None)
    with pytest.raises(RunError, match=f"cannot decode {name}"):
        selftest.check_decoders()
