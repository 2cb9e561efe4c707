"""The header of one DICOM file, read without building a pydicom data set."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from typing import Any

from pydicom import Dataset, dcmread
from pydicom.datadict import keyword_dict
from pydicom.filereader import data_element_generator
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian

from kneec_runtime.inputs import files
from kneec_runtime.inputs.files import Damaged

FIRST_READ_BYTES = 16 * 2**10
MAX_HEADER_BYTES = 8 * 2**20

_META_START = 132
_PIXEL_DATA = keyword_dict["PixelData"]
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


@dataclass(eq=False)
class Header:
    """A value that is absent, empty, malformed or not finite is None. An unreadable header has no values."""

    path: str
    raw: dict[str, Any] = field(default_factory=dict, repr=False)
    head: bytes | None = field(default=b"", repr=False)
    """The header's bytes; None where there were too many to keep."""
    pixel_data: tuple[int, int] | None = None
    """The offset and the declared length of PixelData."""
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

    @property
    def syntax(self) -> str:
        return self.text("TransferSyntaxUID")

    def text(self, keyword: str) -> str:
        return str(self.raw.get(keyword) or b"", "utf-8", "replace").strip("\0 ")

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
        big = self.syntax == ExplicitVRBigEndian
        return int.from_bytes((self.raw.get(keyword) or b"")[:2], "big" if big else "little")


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
            header = _parse(Header(path, file_bytes=file_bytes), head)
            if header.complete or size >= file_bytes:
                return header
    raise Damaged(f"no PixelData within the limit of {MAX_HEADER_BYTES >> 20} MiB a header")


def _parse(header: Header, head: bytes) -> Header:
    if head[_META_START - 4 : _META_START] != b"DICM":
        raise Damaged("not a DICOM file")
    stream = BytesIO(head)
    stream.seek(_META_START)

    def past_meta(tag: int, vr: str | None, length: int) -> bool:
        return tag >> 16 != 2

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        # A pydicom tag compares in Python code, which would double the time of the whole parse.
        if tag - _PIXEL_DATA:
            return False
        header.pixel_data = (stream.tell(), length)
        return True

    try:
        with files.blaming(header.path):
            _keep(header, stream, past_meta, implicit=False)
            if header.syntax == DeflatedExplicitVRLittleEndian:
                raise Damaged("the deflated transfer syntax is not supported")
            # As in pydicom, the first element decides: some writers state the wrong one of the two.
            first_vr = head[stream.tell() + 4 : stream.tell() + 6]
            _keep(header, stream, at_pixels, implicit=not (first_vr.isalpha() and first_vr.isupper()))
    except Damaged:
        if len(head) >= header.file_bytes:
            raise
    end = header.pixel_data[0] if header.pixel_data else len(head)
    header.head = head[:end] if end <= FIRST_READ_BYTES else None
    return header


def _keep(header: Header, stream: BytesIO, stop: Any, implicit: bool) -> None:
    little = header.syntax != ExplicitVRBigEndian
    for element in data_element_generator(stream, implicit, little, stop, specific_tags=list(_KEPT)):
        if keyword := _KEPT.get(int(element.tag)):
            header.raw[keyword] = element.value
