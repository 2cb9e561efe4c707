"""The header of one DICOM file, read without building a pydicom data set."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from typing import Any, Literal

from pydicom import Dataset, dcmread
from pydicom.datadict import keyword_dict
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian

from kneec_runtime.inputs import files
from kneec_runtime.inputs.elements import Element, walk
from kneec_runtime.inputs.files import Damaged

FIRST_READ_BYTES = 16 * 2**10
MAX_HEADER_BYTES = 8 * 2**20

_META_START = 132
_PAST_META = range(0x0003_0000, 2**32)
_PIXEL_DATA = range(0x7FE0_0010, 0x7FE0_0011)
# What the built-in recipes and the decoder need. The parser steps over all else.
_KEPT = {
    keyword_dict[keyword]: keyword
    for keyword in (
        *("TransferSyntaxUID", "SeriesDescription", "SequenceName", "ScanOptions", "ScanningSequence"),
        *("RepetitionTime", "EchoTime", "Laterality", "InstanceNumber", "ImagePositionPatient"),
        *("ImageOrientationPatient", "PixelSpacing", "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel"),
        *("PhotometricInterpretation", "BitsAllocated", "BitsStored", "PixelRepresentation"),
        *("RescaleSlope", "RescaleIntercept", "ModalityLUTSequence"),
    )
}
_KEPT_KEYWORDS = set(_KEPT.values())


@dataclass(eq=False)
class Header:
    """A value that is absent, empty, malformed or not finite is None. An unreadable header has no values."""

    path: str
    raw: dict[str, bytes] = field(default_factory=dict, repr=False)
    head: bytes | None = field(default=b"", repr=False)
    """The header's bytes; None where there were too many to keep."""
    pixel_data: Element | None = None
    file_bytes: int = 0
    damage: str = "no PixelData"
    """Why the header is not complete, if it is not."""

    @property
    def complete(self) -> bool:
        """Whether the header could be read all the way to the pixels."""
        return self.pixel_data is not None

    def get(self, tag: str | tuple[int, int], default: Any = None) -> Any:
        """The value of any tag, by keyword or by (group, element), as pydicom gives it."""
        if isinstance(tag, str) and tag not in keyword_dict:
            raise KeyError(f"{tag!r} is not a DICOM keyword")
        try:
            with files.blaming(self.path):
                element = self.dataset[tag]
                return default if element.is_empty else element.value
        except Damaged:
            return default

    @cached_property
    def dataset(self) -> Dataset:
        """The whole header. It is parsed anew, at many times the cost of the other attributes."""
        source = self.path if self.head is None else BytesIO(self.head)
        dataset = dcmread(source, stop_before_pixels=True, force=True)
        dataset.update(dataset.file_meta)
        return dataset

    @cached_property
    def position(self) -> tuple[float, ...] | None:
        return self.numbers("ImagePositionPatient", 3)

    @cached_property
    def orientation(self) -> tuple[float, ...] | None:
        return self.numbers("ImageOrientationPatient", 6)

    @property
    def spacing(self) -> float | None:
        """Millimetres between rows."""
        return self.number("PixelSpacing")

    @property
    def shape(self) -> tuple[int, int]:
        return self.word("Rows"), self.word("Columns")

    @cached_property
    def depth(self) -> float | None:
        """The slice's place along its normal, or else its InstanceNumber: what slices are sorted by."""
        if self.position is None or self.orientation is None:
            return self.number("InstanceNumber")
        (x, y, z), (a, b, c, d, e, f) = self.position, self.orientation
        return x * (b * f - c * e) + y * (c * d - a * f) + z * (a * e - b * d)

    @cached_property
    def syntax(self) -> str:
        return self.text("TransferSyntaxUID")

    @property
    def byte_order(self) -> Literal["<", ">"]:
        return ">" if self.syntax == ExplicitVRBigEndian else "<"

    def text(self, keyword: str) -> str:
        return str(self._raw(keyword), "utf-8", "replace").strip("\0 ")

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        try:
            values = tuple(map(float, self.text(keyword).split("\\")[:count]))
        except ValueError:
            return None
        return values if len(values) == count and all(map(math.isfinite, values)) else None

    def number(self, keyword: str) -> float | None:
        return values[0] if (values := self.numbers(keyword, 1)) else None

    def word(self, keyword: str) -> int:
        """A binary value such as Rows; 0 when absent."""
        return int.from_bytes(self._raw(keyword)[:2], "big" if self.byte_order == ">" else "little")

    def _raw(self, keyword: str) -> bytes:
        if keyword not in _KEPT_KEYWORDS:
            raise KeyError(f"{keyword!r} is not among the tags that are read ahead; use Header.get")
        return self.raw.get(keyword, b"")


def read_header(path: str) -> Header:
    try:
        return _read(path)
    except Damaged as damage:
        return Header(path, damage=str(damage))


def _read(path: str) -> Header:
    with files.blaming(path), files.open_slice(path) as file:
        file_bytes = os.fstat(file.fileno()).st_size
        if file_bytes > files.MAX_FILE_BYTES:
            raise Damaged(f"{file_bytes} bytes, over the limit of {files.MAX_FILE_BYTES >> 20} MiB a file")
        head = b""
        for size in (FIRST_READ_BYTES, 16 * FIRST_READ_BYTES, MAX_HEADER_BYTES):
            more = memoryview(bytearray(min(size, file_bytes) - len(head)))
            head += more[: files.read_up_to(file, more)]
            header = _parse(path, head, file_bytes)
            if header.complete or size >= file_bytes:
                return header
    raise Damaged(f"no PixelData within the limit of {MAX_HEADER_BYTES >> 20} MiB a header")


def _parse(path: str, head: bytes, file_bytes: int) -> Header:
    if head[_META_START - 4 : _META_START] != b"DICM":
        raise Damaged("not a DICOM file")
    meta, first = walk(head, _META_START, "<", _KEPT, until=_PAST_META)
    header = Header(path, meta, file_bytes=file_bytes)
    if header.syntax == DeflatedExplicitVRLittleEndian:
        raise Damaged("the deflated transfer syntax is not supported")
    if first:
        values, header.pixel_data = walk(head, first.offset, header.byte_order, _KEPT, until=_PIXEL_DATA)
        header.raw |= values
    end = header.pixel_data.offset if header.pixel_data else len(head)
    header.head = head[:end] if end <= FIRST_READ_BYTES else None
    return header
