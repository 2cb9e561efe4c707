"""Tests that this machine can decode compressed DICOM, which the three visible test studies may not use."""

import numpy as np
from pydicom.encaps import encapsulate
from pydicom.uid import UID, JPEG2000Lossless, JPEGLosslessSV1

from kneec_runtime.errors import RunError
from kneec_runtime.inputs.codecs import ITK_SYNTAXES, PixelLayout, decompress

_PIXELS = np.arange(16).reshape(4, 4) * 250 - 1871
# `_PIXELS` as signed 16-bit words, compressed.
_SAMPLES = {
    JPEGLosslessSV1: (
        "ffd8ffe000104a46494600010100000100010000ffc3000b100004000401011100ffc400160001010100000000000000"
        "000000000000080a0fffda0008010100010000de2c5f4fa7d5f43e9f4fabe87d3e9f57d0fa7d3ebfffd9"
    ),
    JPEG2000Lossless: (
        "ff4fff5100290000000000040000000400000000000000000000000400000004000000000000000000018f0101ff5200"
        "0c00000001000004040001ff5c00044080ff90000a00000000002a0001ff93c0fe46001183cb04e1d85229c1f61cfb29"
        "283ad253290dc3b9f9947fffd9"
    ),
}
_DECODER_BYTES_A_PIXEL = 16


def check_decoders() -> None:
    """Raises RunError unless a JPEG Lossless and a JPEG 2000 sample both decode exactly."""
    for syntax in _SAMPLES:
        _check(syntax)


def check_decoder_resources(layout: PixelLayout) -> None:
    """Raises if a decoding failure may be due to the machine rather than to the file.

    Decoders report a lack of memory or of file handles in the same way as a corrupt frame.
    """
    np.empty(layout.rows * layout.columns * _DECODER_BYTES_A_PIXEL, np.uint8)
    _check(JPEGLosslessSV1 if layout.syntax in ITK_SYNTAXES else JPEG2000Lossless)


def _check(syntax: UID) -> None:
    layout = PixelLayout(syntax, rows=4, columns=4, bits_allocated=16, bits_stored=16, signed=True)
    try:
        pixels = decompress(layout, encapsulate([bytes.fromhex(_SAMPLES[syntax])]))
    except Exception as error:
        raise RunError(f"this machine cannot decode {syntax.name}: {error!r}") from error
    if not np.array_equal(pixels, _PIXELS):
        raise RunError(f"this machine decodes {syntax.name} to wrong values")
