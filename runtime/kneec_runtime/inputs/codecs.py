"""Decodes compressed DICOM frames, using only the libraries that Kaggle's image has."""

import re
import struct
import tempfile
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import (
    UID,
    JPEGLossless,
    JPEGLosslessSV1,
    JPEGLSTransferSyntaxes,
    MRImageStorage,
    RLELossless,
)

from kneec_runtime.errors import MachineError
from kneec_runtime.inputs.files import DamagedFileError
from kneec_runtime.inputs.frames import Integers

ITK_SYNTAXES = (JPEGLossless, JPEGLosslessSV1, *JPEGLSTransferSyntaxes)
_START_OF_DATA = re.compile(rb"\xff[\xda\x93]")  # in JPEG and in JPEG 2000
_END_OF_IMAGE = b"\xff\xd9"
_FRAME_MARKERS = (0xFFC3, 0xFFF7)


@dataclass(frozen=True)
class PixelLayout:
    """The transfer syntax, size and bit depth of a DICOM file's single greyscale frame."""

    syntax: str
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    signed: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'i' if self.signed else 'u'}{self.bits_allocated // 8}")

    @property
    def frame_bytes(self) -> int:
        return -(-self.rows * self.columns * self.bits_allocated // 8)

    def without_unused_bits(self, words: Integers) -> Integers:
        """Clears or sign-extends the bits above BitsStored in place, since a file may put anything there."""
        unused = self.bits_allocated - self.bits_stored
        if unused and self.signed:
            words <<= unused
            words >>= unused
        elif unused:
            words &= (1 << self.bits_stored) - 1
        return words


def decompress(layout: PixelLayout, pixel_data: bytes) -> Integers:
    """Decodes a compressed frame from the PixelData bytes into its stored integer values."""
    stream = next(generate_frames(pixel_data, number_of_frames=1))
    if layout.syntax != RLELossless:
        stream = _up_to_end_marker(stream)
    words = (_with_itk if layout.syntax in ITK_SYNTAXES else _with_pydicom)(layout, stream)
    _check_shape(layout, words.shape)
    return words


def _check_shape(layout: PixelLayout, shape: tuple[int, ...]) -> None:
    if shape != (layout.rows, layout.columns):
        raise DamagedFileError(f"the compressed frame has shape {shape}, which differs from Rows and Columns")


def _up_to_end_marker(stream: bytes) -> bytes:
    """Drops the padding after a JPEG, and rejects a truncated one, which a decoder might silently fill in."""
    start, end = _START_OF_DATA.search(stream), stream.rfind(_END_OF_IMAGE)
    if not start or end < start.start():
        raise DamagedFileError("the compressed frame is cut short")
    return stream[: end + len(_END_OF_IMAGE)]


def _with_pydicom(layout: PixelLayout, stream: bytes) -> Integers:
    # Name the decoder, so that a machine with more decoders installed reads exactly what Kaggle does.
    plugin = "pydicom" if layout.syntax == RLELossless else "pillow"
    if plugin == "pillow":  # Pillow would allocate whatever size the stream claims.
        _check_shape(layout, Image.open(BytesIO(stream), formats=("JPEG", "JPEG2000")).size[::-1])
    dataset = _bare_dataset(layout, stream, signed=layout.signed)
    return get_decoder(layout.syntax).as_array(dataset, decoding_plugin=plugin)[0]


def _with_itk(layout: PixelLayout, stream: bytes) -> Integers:
    import SimpleITK  # Slow to import, and only compressed files need it.

    precision = _checked_precision(layout, stream)
    if layout.syntax in JPEGLSTransferSyntaxes:
        layout = replace(layout, bits_stored=precision)  # As in pydicom, the stream overrides BitsStored.
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    # ITK reads only files, and returns stored values only from one that is unsigned and has no rescale.
    dataset = _bare_dataset(layout, stream, signed=False)
    try:
        with tempfile.TemporaryDirectory(prefix="kneec-") as folder:
            path = Path(folder, "frame.dcm")
            dataset.save_as(path, enforce_file_format=True)
            image = SimpleITK.ReadImage(str(path), imageIO="GDCMImageIO")
    except OSError as error:
        raise MachineError(
            f"cannot write the temporary file that decoding JPEG Lossless needs: {error}"
        ) from error
    return layout.without_unused_bits(SimpleITK.GetArrayFromImage(image)[0].astype(layout.dtype))


def _checked_precision(layout: PixelLayout, stream: bytes) -> int:
    """Validates a JPEG's frame header and returns its bit depth. A corrupt header would crash ITK."""
    offset = 2
    while (segment := struct.unpack_from(">HHBHHB", stream, offset))[0] not in _FRAME_MARKERS:
        offset += 1 if segment[0] == 0xFFFF else 2 + segment[1]
    precision, *shape = segment[2:]
    if not 2 <= precision <= layout.bits_allocated or shape != [layout.rows, layout.columns, 1]:
        raise DamagedFileError(
            f"the JPEG frame has {precision} bits and shape {shape}, which differs from the DICOM header"
        )
    return int(precision)


def _bare_dataset(layout: PixelLayout, stream: bytes, signed: bool) -> Dataset:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = UID(layout.syntax)
    dataset.SOPClassUID, dataset.SOPInstanceUID = MRImageStorage, UID("2.25.1")
    dataset.Rows, dataset.Columns, dataset.SamplesPerPixel = layout.rows, layout.columns, 1
    dataset.BitsAllocated, dataset.BitsStored = layout.bits_allocated, layout.bits_stored
    dataset.HighBit, dataset.PixelRepresentation = layout.bits_stored - 1, int(signed)
    dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.add_new("PixelData", "OB", encapsulate([stream]))
    return dataset
