"""A walk over the elements of a DICOM file (PS3.5, chapter 7), which keeps a few and steps over the rest.

pydicom's own element generator takes about three times as long, and a study has hundreds of headers.
"""

from collections.abc import Mapping
from struct import Struct
from typing import NamedTuple

from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

_SHORT_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_16}
_LONG_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_32}
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM_GROUP = 0xFFFE
_ITEM = 0xFFFEE000
_FORMATS = {order: (Struct(f"{order}HH2sH").unpack_from, Struct(f"{order}L").unpack_from) for order in "<>"}
_LONGEST_VALUE = 1024


class Element(NamedTuple):
    offset: int
    value_offset: int
    length: int


def walk(
    data: bytes, offset: int, order: str, wanted: Mapping[int, str], until: range
) -> tuple[dict[str, bytes], Element | None]:
    """The wanted top-level values up to the first tag in `until`, and that element if it is reached."""
    read_element, read_length = _FORMATS[order]
    # As in pydicom, the first element decides: some writers state the wrong one of the two.
    explicit = data[offset + 4 : offset + 6] in _SHORT_VRS | _LONG_VRS
    values: dict[str, bytes] = {}
    nesting, end, first, last = 0, len(data), until[0], until[-1]
    while offset + 8 <= end:
        group, element, vr, length = read_element(data, offset)
        if group == 0 == element == length and vr == b"\0\0":
            break  # Zeros where a write was lost: there may be megabytes of them.
        tag, start = group << 16 | element, offset + 8
        if not (explicit and vr in _SHORT_VRS and group != _ITEM_GROUP):
            # Items have no VR, and nor has what a sequence of unknown type holds.
            start += 4 * (explicit and vr in _LONG_VRS and group != _ITEM_GROUP)
            if start > end:
                break
            (length,) = read_length(data, start - 4)
        if not nesting:
            if first <= tag <= last:
                return values, Element(offset, start, length)
            if tag in wanted and (start + length <= end or length == _UNDEFINED_LENGTH):
                values[wanted[tag]] = data[start : start + min(length, _LONGEST_VALUE)]
        if length == _UNDEFINED_LENGTH:
            nesting, length = nesting + 1, 0
        elif group == _ITEM_GROUP and tag != _ITEM:
            nesting = max(nesting - 1, 0)
        offset = start + length
    return values, None
