"""From a file's PixelData to its stored values."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread
from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import DeflatedExplicitVRLittleEndian, UncompressedTransferSyntaxes

from kneec_runtime.inputs import files
from kneec_runtime.inputs.codecs import Layout, decompress
from kneec_runtime.inputs.elements import PIXEL_DATA, UNDEFINED_LENGTH
from kneec_runtime.inputs.files import Damaged, Unavailable
from kneec_runtime.inputs.frames import Integers
from kneec_runtime.inputs.header import Header
from kneec_runtime.inputs.selftest import check_machine

MAX_FRAME_PIXELS = 4096 * 4096
"""Also the most that one bin of OpenCV's float32 histogram counts exactly."""


def layout_of(header: Header) -> Layout:
    """Refuses, before anything is allocated, whatever is not one grey frame of a sane size."""
    rows, columns = header.shape
    allocated = header.word("BitsAllocated")
    stored = header.word("BitsStored") or allocated
    if (frames := header.number("NumberOfFrames") or 1) > 1:
        raise Damaged(f"{frames:g} frames in one file")
    if header.word("SamplesPerPixel") > 1:
        raise Damaged("a colour image")
    if not 0 < rows * columns <= MAX_FRAME_PIXELS:
        raise Damaged(f"a frame of {rows} x {columns}; the limits are 1 and {MAX_FRAME_PIXELS} pixels")
    if allocated not in (1, 8, 16, 32, 64) or not 0 < stored <= allocated:
        raise Damaged(f"{stored} bits stored in {allocated}")
    return Layout(header.syntax, rows, columns, allocated, stored, header.word("PixelRepresentation") == 1)


def _is_rare(header: Header, layout: Layout) -> bool:
    """Whether the file is uncompressed but not in plain words, so that pydicom decodes all of it."""
    return layout.syntax in UncompressedTransferSyntaxes and (
        layout.syntax == DeflatedExplicitVRLittleEndian
        or layout.bits_allocated not in ((8, 16, 32) if header.byte_order == "<" else (16, 32))
        or (header.pixel_data is not None and header.pixel_data.tag != PIXEL_DATA)
    )


def read_pixel_data(header: Header, layout: Layout) -> NDArray[np.uint8]:
    """The bytes that `decode` needs. Plain words go from the file straight into the frame's array."""
    _, _, offset, declared = header.pixel_data or (0, 0, 0, 0)
    # No frame swells this much when compressed, so the bound only keeps junk out of memory.
    end = min(header.file_bytes, offset + 4 * layout.frame_bytes + 2**16)
    if _is_rare(header, layout):
        offset, end = 0, header.file_bytes if layout.syntax == DeflatedExplicitVRLittleEndian else end
    elif layout.syntax in UncompressedTransferSyntaxes:
        if not layout.frame_bytes <= declared < UNDEFINED_LENGTH:
            raise Damaged(f"PixelData has {declared} bytes, and one frame needs {layout.frame_bytes}")
        end = offset + layout.frame_bytes
    data = np.empty(end - offset, np.uint8)
    with files.blaming(header.path), files.open_slice(header.path) as file:
        file.seek(offset)
        if (found := files.read_up_to(file, data.data)) < len(data):
            fault = Damaged if header.file_bytes < end else Unavailable
            raise fault(f"PixelData ends after {found} of {len(data)} bytes")
    return data


def decode(header: Header, layout: Layout, data: NDArray[np.uint8]) -> Integers:
    """The stored values, read-only because all decode groups share them."""
    values: NDArray[Any]
    if _is_rare(header, layout):
        with files.blaming(header.path):
            values = _decode_whole_file(data.tobytes(), layout)
    elif layout.syntax in UncompressedTransferSyntaxes:
        words = data.view(layout.dtype.newbyteorder(header.byte_order)).astype(layout.dtype, copy=False)
        values = layout.without_unused_bits(words).reshape(layout.rows, layout.columns)
    else:
        try:
            with files.blaming(header.path):
                values = decompress(layout, data.tobytes())
        except Damaged:
            check_machine(layout)
            raise
    values.flags.writeable = False
    return values


def _decode_whole_file(data: bytes, layout: Layout) -> NDArray[Any]:
    dataset = dcmread(BytesIO(data), force=True)
    values = get_decoder(layout.syntax).as_array(dataset, index=0)[0]
    if values.shape != (layout.rows, layout.columns) or not np.isfinite(values).all():
        raise Damaged("the frame is not Rows by Columns of finite values")
    return values.astype(values.dtype.newbyteorder("="), copy=False)
