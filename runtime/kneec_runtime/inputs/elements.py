"""A fast parser for DICOM elements (PS3.5, chapter 7), which keeps a few tags and skips the rest.

pydicom's own parser takes about three times as long, and a study has hundreds of headers. Where a file breaks
the standard, this parser makes the same guesses as pydicom.
"""

import re
from collections.abc import Mapping
from struct import Struct
from typing import NamedTuple

from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

UNDEFINED_LENGTH = 0xFFFFFFFF
PIXEL_DATA = 0x7FE0_0010
MAX_VALUE_BYTES = 1024

_PIXEL_TAGS = (0x7FE0_0008, 0x7FE0_0009, PIXEL_DATA)
_SHORT_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_16}
_LONG_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_32}
_ITEM_GROUP = 0xFFFE
_ITEM = 0xFFFE_E000
_DELIMITERS = (0xFFFE_E00D, 0xFFFE_E0DD)
_FORMATS = {order: (Struct(f"{order}HH2sH").unpack_from, Struct(f"{order}L").unpack_from) for order in "<>"}
_TWO_CAPITALS = re.compile(rb"[A-Z]{2}")
_ZEROS = re.compile(rb"\0*")


class DicomElement(NamedTuple):
    """A DICOM element's tag and length, and the file offsets of the element and of its value."""

    tag: int
    offset: int
    value_offset: int
    length: int


class WalkResult(NamedTuple):
    """The values that `walk` collected from a DICOM file, and where it stopped."""

    values: dict[str, bytes]
    """The wanted top-level values, by keyword."""
    unusual_vrs: dict[str, bytes]
    """The value representations (VRs) of those values that do not use the standard's VR, by keyword."""
    stop: DicomElement | None
    """The element at which the walk stopped, or None if the data ended first."""


def walk(
    data: bytes,
    offset: int,
    order: str,
    wanted: Mapping[int, tuple[str, bytes]],
    only_group: int | None = None,
) -> WalkResult:
    """Collects the `wanted` tags, stopping at the pixel data or at the end of `only_group`.

    `wanted` maps each tag to its keyword and its standard value representation (VR).
    """
    read_element, read_length = _FORMATS[order]
    # The first element decides, since some writers state the wrong one of explicit and implicit VR.
    explicit = bool(_TWO_CAPITALS.match(data, offset + 4))
    enclosing: list[bool] = []  # `explicit` outside each open sequence or item
    values: dict[str, bytes] = {}
    unusual_vrs: dict[str, bytes] = {}
    end, first_stop = len(data), _PIXEL_TAGS[0] if only_group is None else 0
    while offset + 8 <= end:
        group, element, vr, length = read_element(data, offset)
        tag, start = group << 16 | element, offset + 8
        if not (explicit and vr in _SHORT_VRS and group != _ITEM_GROUP):
            if not explicit or group == _ITEM_GROUP or not b"AA" <= vr <= b"ZZ":
                vr, (length,) = None, read_length(data, offset + 4)
                if not (tag or length) and not only_group and (zeros := _ZEROS.match(data, offset)):
                    offset += (zeros.end() - offset) // 8 * 8  # A lost write may leave megabytes of them.
                    continue
            elif vr in _LONG_VRS:
                if (start := start + 4) > end:
                    break
                (length,) = read_length(data, offset + 8)
        if not enclosing:
            if tag >= first_stop and (tag in _PIXEL_TAGS if only_group is None else group != only_group):
                return WalkResult(values, unusual_vrs, DicomElement(tag, offset, start, length))
            if tag in wanted and (start + length <= end or length == UNDEFINED_LENGTH):
                keyword, usual_vr = wanted[tag]
                values[keyword] = data[start : start + min(length, MAX_VALUE_BYTES)]
                if vr and vr != usual_vr:
                    unusual_vrs[keyword] = vr
                elif unusual_vrs:
                    unusual_vrs.pop(keyword, None)
        if group == _ITEM_GROUP and tag in _DELIMITERS:
            explicit, length = enclosing.pop() if enclosing else explicit, 0
        elif length == UNDEFINED_LENGTH:
            enclosing.append(explicit)
            # An item of a sequence of unknown type is implicit, even in an explicit file.
            explicit = explicit and (tag != _ITEM or bool(_TWO_CAPITALS.match(data, start + 4)))
            length = 0
        offset = start + length
    return WalkResult(values, unusual_vrs, None)
