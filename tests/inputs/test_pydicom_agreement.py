"""What pydicom reads as one grey frame, kneec reads the same."""

import struct
import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from kneec_runtime.inputs import files
from kneec_runtime.inputs.contrast import is_fluid
from kneec_runtime.inputs.files import DamagedFileError
from kneec_runtime.inputs.header_reading import read_header
from tests.inputs.header_fuzzing import PYDICOM_DATA, attempt, campaign, stored_values
from tests.support.dicom_files import ENCODINGS, edit, reencode
from tests.support.scenes import SLOTS, STACK

pytestmark = pytest.mark.filterwarnings("ignore")


def test_every_grey_single_frame_file_that_ships_with_pydicom():
    compared = []
    for path in filter(lambda path: path.is_file(), sorted(PYDICOM_DATA.rglob("*"))):
        pixels = attempt(lambda path=path: pydicom.dcmread(path, force=True).pixel_array)
        if pixels is not None and pixels.ndim == 2:
            assert np.array_equal(stored_values(path), pixels), path.name
            compared.append(path.name)
    assert len(compared) >= 60 and {"image_dfl.dcm", "liver_1frame.dcm", "693_J2KI.dcm"} <= set(compared)


def test_mutated_headers_give_the_same_values(tmp_path):
    outcomes, disagreements = campaign(tmp_path, 400, seed=0)
    assert not disagreements and outcomes["same values and pixels"] > 100


@pytest.fixture
def slice_file(scene):
    """A file and its pixels, which need twelve bits and a sign."""
    pixels = scene.noise(low=-1871, dtype="i2")
    return scene.add(count=1, pixels=lambda _: pixels)[0], pixels


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLSLossless])
def test_a_stream_keeps_its_values_under_a_smaller_bits_stored(slice_file, syntax, signed):
    path, pixels = slice_file
    pixels = pixels if signed else pixels.view("u2")
    edit(path, pixels)
    reencode(path, "jpeg2000_lossless")
    dataset = pydicom.dcmread(path)
    if syntax == uid.JPEGLSLossless:
        dataset.PixelData = encapsulate([bytes(imagecodecs.jpegls_encode(pixels.view("u2")))])
    dataset.file_meta.TransferSyntaxUID, dataset.BitsStored, dataset.HighBit = syntax, 10, 9
    dataset.save_as(path)
    assert np.array_equal(stored_values(path), pixels)


@pytest.mark.parametrize("encoding", ["jpeg2000_lossless", "jpeg_lossless"])
@pytest.mark.parametrize("padding", [bytes(18), bytes(200_000), b"\xff" * 64], ids=["few", "many", "ones"])
def test_padding_after_the_end_marker(slice_file, encoding, padding):
    path, pixels = slice_file
    reencode(path, encoding)
    stream = next(generate_frames(pydicom.dcmread(path).PixelData, number_of_frames=1))
    edit(path, PixelData=encapsulate([stream + padding], fragments_per_frame=3))
    assert np.array_equal(stored_values(path), pixels)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_without_a_preamble(slice_file, encoding):
    path, pixels = slice_file
    reencode(path, encoding)
    path.write_bytes(path.read_bytes()[132:])
    assert np.array_equal(stored_values(path), pixels)


@pytest.mark.parametrize("encoding", ["explicit", "implicit"])
@pytest.mark.parametrize("command_set", [b"", struct.pack("<HHLH", 0, 0x100, 2, 1)])
def test_a_bare_data_set(slice_file, encoding, command_set):
    path, pixels = slice_file
    reencode(path, encoding)
    start = 144 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    path.write_bytes(command_set + path.read_bytes()[start:])
    assert np.array_equal(stored_values(path), pixels)


@pytest.mark.parametrize("times", [2, 5])
def test_pixel_data_longer_than_its_one_frame(slice_file, times):
    path, pixels = slice_file
    edit(path, PixelData=pixels.tobytes().ljust(times * pixels.nbytes, b"\0"))
    assert np.array_equal(stored_values(path), pixels)


def as_floats(dataset):
    dataset.FloatPixelData, dataset.BitsAllocated = dataset.pixel_array.astype("f4").tobytes(), 32
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation


def as_64_bits(dataset):
    dataset.PixelData = dataset.pixel_array.astype("i8").tobytes()
    dataset.BitsAllocated = dataset.BitsStored = 64


def deflated(dataset):
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian


def with_other_representations(dataset):
    dataset.add_new("Rows", "IS", dataset.Rows)
    dataset.add_new("PixelSpacing", "FD", list(map(float, dataset.PixelSpacing)))
    dataset.add_new("ImagePositionPatient", "FD", list(map(float, dataset.ImagePositionPatient)))


@pytest.mark.parametrize("change", [as_floats, as_64_bits, deflated, with_other_representations])
def test_rare_forms_give_the_same_volumes(scene, change):
    paths = scene.add()
    before = scene.read(STACK, SLOTS)
    for path in paths:
        dataset = pydicom.dcmread(path)
        change(dataset)
        dataset.save_as(path)
    after = scene.read(STACK, SLOTS)
    assert not after.damaged
    assert all(np.array_equal(after.volumes[name].pixels, before.volumes[name].pixels) for name in "01")


def test_a_description_is_read_in_its_character_set(scene):
    (path,) = scene.add(count=1, SpecificCharacterSet="ISO_IR 100", SeriesDescription="t1 dpé")
    header = read_header(str(path))
    assert header.text("SeriesDescription") == "t1 dpé" and not is_fluid(header)


def test_a_small_file_cannot_inflate_past_the_limit(slice_file, monkeypatch):
    dataset = pydicom.dcmread(path := slice_file[0])
    deflated(dataset)
    dataset.save_as(path)
    data, start = path.read_bytes(), 144 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 16 * 2**20)
    inflated = zlib.decompress(data[start:], -15) + bytes(17 * 2**20)
    path.write_bytes(data[:start] + zlib.compress(inflated, 1, -15))
    assert "inflates past 16 MiB" in read_header(str(path)).damage


def test_a_stream_of_another_size_is_refused_before_it_is_decoded(slice_file):
    reencode(path := slice_file[0], "jpeg2000_lossless")
    path.write_bytes(path.read_bytes().replace(struct.pack(">LL", 48, 48), struct.pack(">LL", 9000, 9000)))
    with pytest.raises(DamagedFileError, match=r"shape \(9000, 9000\)"):
        stored_values(path)
