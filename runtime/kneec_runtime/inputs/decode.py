"""Reads and decodes a DICOM file's PixelData into its stored integer values."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread
from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import DeflatedExplicitVRLittleEndian, UncompressedTransferSyntaxes

from kneec_runtime.inputs import files
from kneec_runtime.inputs.codecs import PixelLayout, decompress
from kneec_runtime.inputs.elements import PIXEL_DATA, UNDEFINED_LENGTH
from kneec_runtime.inputs.files import DamagedFileError, FileUnavailableError
from kneec_runtime.inputs.frames import Integers
from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.selftest import check_decoder_resources

MAX_FRAME_PIXELS = 4096 * 4096
"""The size limit on a frame. It is also the largest count that OpenCV's float32 histogram holds exactly."""


def layout_of(header: Header) -> PixelLayout:
    """Reads the pixel layout from a header. Raises unless it is one greyscale frame of a reasonable size."""
    rows, columns = header.shape
    allocated = header.word("BitsAllocated")
    stored = header.word("BitsStored") or allocated
    if (frames := header.number("NumberOfFrames") or 1) > 1:
        raise DamagedFileError(f"the file has {frames:g} frames instead of one")
    if header.word("SamplesPerPixel") > 1:
        raise DamagedFileError("the file holds a colour image")
    if not 0 < rows * columns <= MAX_FRAME_PIXELS:
        raise DamagedFileError(
            f"the frame is {rows} x {columns}, but it must have from 1 to {MAX_FRAME_PIXELS} pixels"
        )
    if allocated not in (1, 8, 16, 32, 64) or not 0 < stored <= allocated:
        raise DamagedFileError(f"BitsStored {stored} with BitsAllocated {allocated} is not supported")
    return PixelLayout(
        header.syntax, rows, columns, allocated, stored, header.word("PixelRepresentation") == 1
    )


def _is_rare(header: Header, layout: PixelLayout) -> bool:
    """Whether an uncompressed file has an unusual encoding, so that pydicom must decode the whole file."""
    return layout.syntax in UncompressedTransferSyntaxes and (
        layout.syntax == DeflatedExplicitVRLittleEndian
        or layout.bits_allocated not in ((8, 16, 32) if header.byte_order == "<" else (16, 32))
        or (header.pixel_data is not None and header.pixel_data.tag != PIXEL_DATA)
    )


def read_pixel_data(header: Header, layout: PixelLayout) -> NDArray[np.uint8]:
    """Reads the bytes that `decode` needs. Uncompressed pixels are read directly into the frame's array."""
    _, _, offset, declared = header.pixel_data or (0, 0, 0, 0)
    # No compressed frame is this large, so the bound only avoids reading junk into memory.
    end = min(header.file_bytes, offset + 4 * layout.frame_bytes + 2**16)
    if _is_rare(header, layout):
        offset, end = 0, header.file_bytes if layout.syntax == DeflatedExplicitVRLittleEndian else end
    elif layout.syntax in UncompressedTransferSyntaxes:
        if not layout.frame_bytes <= declared < UNDEFINED_LENGTH:
            raise DamagedFileError(
                f"PixelData has {declared} bytes, and one frame needs {layout.frame_bytes}"
            )
        end = offset + layout.frame_bytes
    data = np.empty(end - offset, np.uint8)
    with files.classify_read_errors(header.path), files.open_slice(header.path) as file:
        file.seek(offset)
        if (found := files.read_up_to(file, data.data)) < len(data):
            fault = DamagedFileError if header.file_bytes < end else FileUnavailableError
            raise fault(f"PixelData ends after {found} of {len(data)} bytes")
    return data


def decode(header: Header, layout: PixelLayout, data: NDArray[np.uint8]) -> Integers:
    """Decodes a frame's stored values. The array is read-only, because all decode groups share it."""
    values: NDArray[Any]
    if _is_rare(header, layout):
        with files.classify_read_errors(header.path):
            values = _decode_whole_file(data.tobytes(), layout)
    elif layout.syntax in UncompressedTransferSyntaxes:
        words = data.view(layout.dtype.newbyteorder(header.byte_order)).astype(layout.dtype, copy=False)
        values = layout.without_unused_bits(words).reshape(layout.rows, layout.columns)
    else:
        try:
            with files.classify_read_errors(header.path):
                values = decompress(layout, data.tobytes())
        except DamagedFileError:
            check_decoder_resources(layout)
            raise
    values.flags.writeable = False
    return values


def _decode_whole_file(data: bytes, layout: PixelLayout) -> NDArray[Any]:
    dataset = dcmread(BytesIO(data), force=True)
    values = get_decoder(layout.syntax).as_array(dataset, index=0)[0]
    if values.shape != (layout.rows, layout.columns) or not np.isfinite(values).all():
        raise DamagedFileError("the frame has the wrong shape, or has values that are not finite")
    return values.astype(values.dtype.newbyteorder("="), copy=False)
