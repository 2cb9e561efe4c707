"""A pydicom decoder plug-in for JPEG Lossless and JPEG-LS, for which Kaggle's image has none."""

from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

from kneec_runtime.inputs.codecs import ITK_SYNTAXES, PixelLayout, decompress


def add_decoder() -> None:
    """Registers this decoder last, so that one from the user's own wheels takes precedence."""
    for syntax in ITK_SYNTAXES:
        get_decoder(syntax).add_plugin("kneec", (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    """Whether this decoder supports a transfer syntax. pydicom requires this function in a decoder module."""
    return syntax in ITK_SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    layout = PixelLayout(
        runner.transfer_syntax,
        runner.rows,
        runner.columns,
        runner.bits_allocated,
        runner.bits_stored,
        signed=runner.pixel_representation == 1,
    )
    return decompress(layout, encapsulate([stream])).tobytes()
