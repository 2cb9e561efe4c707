"""From a file's PixelData to its stored values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import UncompressedTransferSyntaxes

from kneec_runtime.inputs import files
from kneec_runtime.inputs.codecs import Layout, decompress
from kneec_runtime.inputs.files import Damaged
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
    if allocated not in (8, 16, 32) or stored > allocated:
        raise Damaged(f"{stored} bits stored in {allocated}")
    return Layout(header.syntax, rows, columns, allocated, stored, header.word("PixelRepresentation") == 1)


def read_pixel_data(header: Header, layout: Layout) -> NDArray[np.uint8]:
    """PixelData's bytes, straight from the file into the array that will hold the frame."""
    _, offset, declared = header.pixel_data or (0, 0, 0)
    native = layout.syntax in UncompressedTransferSyntaxes
    # No frame swells this much when compressed, so the bound only keeps junk out of memory.
    at_most = 4 * layout.frame_bytes + 2**16
    wanted = layout.frame_bytes if native else min(header.file_bytes - offset, at_most)
    if native and not wanted <= declared < 2 * wanted:
        raise Damaged(f"PixelData has {declared} bytes, and one frame needs {wanted}")
    data = np.empty(wanted, np.uint8)
    with files.blaming(header.path), files.open_slice(header.path) as file:
        file.seek(offset)
        if (found := files.read_up_to(file, data.data)) < wanted:
            raise Damaged(f"PixelData ends after {found} of {wanted} bytes")
    return data


def decode(header: Header, layout: Layout, data: NDArray[np.uint8]) -> Integers:
    """The stored values, read-only because all decode groups share them."""
    words: NDArray[Any]
    if layout.syntax in UncompressedTransferSyntaxes:
        words = data.view(layout.dtype.newbyteorder(header.byte_order)).astype(layout.dtype, copy=False)
    else:
        try:
            with files.blaming(header.path):
                words = decompress(layout, data.tobytes())
        except Damaged:
            check_machine(layout)
            raise
    values = layout.without_unused_bits(words).reshape(layout.rows, layout.columns)
    values.flags.writeable = False
    return values
