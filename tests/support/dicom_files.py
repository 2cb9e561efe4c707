"""Writes, re-encodes and damages DICOM files in place."""

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

ENCODINGS = {
    "explicit": uid.ExplicitVRLittleEndian,
    "implicit": uid.ImplicitVRLittleEndian,
    "jpeg_lossless": uid.JPEGLosslessSV1,
    "jpeg_lossless_any_predictor": uid.JPEGLossless,
    "jpeg2000_lossless": uid.JPEG2000Lossless,
    "jpeg2000": uid.JPEG2000,
}
"""Every transfer syntax that the host lists. `reencode` loses nothing in any of them."""


def series_files(study, index=0):
    """The files of one of a StudyRef's series, in name order."""
    return sorted((study.folder / study.series[index].uid).glob("*.dcm"))


def write_slice(path, pixels, **tags):
    """A minimal uncompressed file."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.MRImageStorage, "2.25.1"
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    path.parent.mkdir(parents=True, exist_ok=True)
    _save(dataset, path, pixels, tags)


def edit(path, pixels=None, **tags):
    """Replaces an uncompressed file's pixels, and sets tags by keyword; None removes one."""
    _save(pydicom.dcmread(path), path, pixels, tags)


def _save(dataset, path, pixels, tags):
    if pixels is not None:
        dataset.Rows, dataset.Columns = pixels.shape
        dataset.BitsAllocated = dataset.BitsStored = 8 * pixels.itemsize
        dataset.PixelRepresentation = int(pixels.dtype.kind == "i")
        dataset.add_new("PixelData", "OW", pixels.tobytes())
    for keyword, value in tags.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    dataset.HighBit = dataset.BitsStored - 1
    dataset.save_as(path, enforce_file_format=True)


def reencode(path, encoding, precision=None):
    """Rewrites an uncompressed file in one of `ENCODINGS`. A JPEG's precision defaults to BitsStored."""
    dataset = pydicom.dcmread(path)
    pixels, bits = dataset.pixel_array, precision or dataset.BitsStored
    if encoding.startswith("jpeg"):
        if encoding.startswith("jpeg2000"):
            samples = pixels.astype(f"{pixels.dtype.kind}{1 if bits <= 8 else 2}")
            stream = imagecodecs.jpeg2k_encode(
                samples, codecformat="j2k", reversible=True, bitspersample=bits
            )
        else:
            words = pixels.astype(np.uint16 if bits > 8 else np.uint8) & (2**bits - 1)
            predictor = 1 if encoding == "jpeg_lossless" else 6
            stream = imagecodecs.jpeg8_encode(words, lossless=True, predictor=predictor, bitspersample=bits)
        dataset.add_new("PixelData", "OB", encapsulate([bytes(stream)]))
        dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = ENCODINGS[encoding]
    dataset.save_as(path, implicit_vr=encoding == "implicit", little_endian=True, enforce_file_format=True)


def halve_pixel_data(path):
    """A valid file whose PixelData is half as long as its frame, as two of the training files are."""
    data = pydicom.dcmread(path).PixelData
    edit(path, PixelData=data[: len(data) // 4 * 2])


def cut_short(path):
    """Cuts the file off in the middle of its pixels."""
    path.write_bytes(path.read_bytes()[: -len(pydicom.dcmread(path).PixelData) // 2])


def make_multi_frame(path):
    edit(path, NumberOfFrames=2, PixelData=pydicom.dcmread(path).PixelData * 2)


def make_garbage(path):
    path.write_bytes(b"This is not a DICOM file.\n" * 20)


def make_empty(path):
    path.write_bytes(b"")


DAMAGES = (halve_pixel_data, cut_short, make_multi_frame, make_garbage, make_empty)
"""Each makes an uncompressed file undecodable. The first three leave its header readable."""
