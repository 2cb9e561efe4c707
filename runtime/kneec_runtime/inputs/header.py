"""The header of one DICOM file, read without building a pydicom data set."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from typing import Any, Literal

from pydicom import Dataset, dcmread
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.multival import MultiValue
from pydicom.uid import ExplicitVRBigEndian

from kneec_runtime.inputs import files
from kneec_runtime.inputs.elements import DicomElement
from kneec_runtime.inputs.files import DamagedFileError
from kneec_runtime.plan import Plane

_ESCAPE = 0x1B
_PLANES_BY_AXIS: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
# The tags that the built-in recipes and the decoder need. The fast parser skips all others.
KEPT_TAGS = {
    keyword_dict[keyword]: (keyword, dictionary_VR(keyword).encode())
    for keyword in (
        *("TransferSyntaxUID", "SeriesDescription", "SequenceName", "ScanOptions", "ScanningSequence"),
        *("RepetitionTime", "EchoTime", "Laterality", "InstanceNumber", "ImagePositionPatient"),
        *("ImageOrientationPatient", "PixelSpacing", "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel"),
        *("PhotometricInterpretation", "BitsAllocated", "BitsStored", "PixelRepresentation"),
        *("RescaleSlope", "RescaleIntercept", "ModalityLUTSequence", "ImageType"),
    )
}
_KEPT_KEYWORDS = {keyword for keyword, _ in KEPT_TAGS.values()}


@dataclass(eq=False)
class Header:
    """A DICOM file's header. Its properties are None for values that are absent, empty or malformed."""

    path: str
    raw: dict[str, bytes] = field(default_factory=dict, repr=False)
    head: bytes | None = field(default=b"", repr=False)
    """The header's bytes, or None if they were too many to keep."""
    pixel_data: DicomElement | None = None
    file_bytes: int = 0
    damage: str = "no PixelData"
    """The reason why the header could not be read, if `complete` is false."""
    unusual_vrs: dict[str, bytes] = field(default_factory=dict, repr=False)
    """The tags in `raw` that have a non-standard value representation, which pydicom must parse."""

    @property
    def complete(self) -> bool:
        """Whether the header could be read all the way to the pixels."""
        return self.pixel_data is not None

    def get(self, tag: str | tuple[int, int], default: Any = None) -> Any:
        """Returns the value of any tag as pydicom would, by keyword or by (group, element)."""
        if isinstance(tag, str) and tag not in keyword_dict:
            raise KeyError(f"{tag!r} is not a DICOM keyword")
        try:
            with files.classify_read_errors(self.path):
                element = self.dataset[tag]
                return default if element.is_empty else element.value
        except DamagedFileError:
            return default

    @cached_property
    def dataset(self) -> Dataset:
        """The whole header as a pydicom Dataset.

        Parsing it is many times slower than the other properties.
        """
        # Parse from memory, because from a file pydicom would allocate whatever length a damaged element
        # claims.
        head = files.Retries().call(files.read_whole, self.path) if self.head is None else self.head
        dataset = dcmread(BytesIO(head), stop_before_pixels=True, force=True)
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
        """The distance between pixel rows, in millimetres."""
        return self.number("PixelSpacing")

    @property
    def shape(self) -> tuple[int, int]:
        return self.word("Rows"), self.word("Columns")

    @property
    def normal(self) -> tuple[float, float, float] | None:
        """The unit vector perpendicular to the image, along which the slices are stacked."""
        if self.orientation is None:
            return None
        a, b, c, d, e, f = self.orientation
        return b * f - c * e, c * d - a * f, a * e - b * d

    @property
    def plane(self) -> Plane | None:
        """The anatomical plane that is nearest to the orientation."""
        lengths = [abs(part) for part in self.normal or ()]
        return _PLANES_BY_AXIS[lengths.index(max(lengths))] if any(lengths) else None

    @cached_property
    def depth(self) -> float | None:
        """The key for sorting slices: the position along the normal, or else the InstanceNumber."""
        position, normal = self.position, self.normal
        if position is None or normal is None:
            return self.number("InstanceNumber")
        return position[0] * normal[0] + position[1] * normal[1] + position[2] * normal[2]

    @cached_property
    def syntax(self) -> str:
        return str(self._raw("TransferSyntaxUID"), "latin-1").strip("\0 ")

    @property
    def byte_order(self) -> Literal["<", ">"]:
        return ">" if self.syntax == ExplicitVRBigEndian else "<"

    def text(self, keyword: str) -> str:
        """Returns a tag's value as text, with backslashes between multiple values. It is empty if absent."""
        raw = self._raw(keyword)
        if raw.isascii() and _ESCAPE not in raw and keyword not in self.unusual_vrs:
            return raw.decode().strip("\0 ")
        value = self.get(keyword, "")  # pydicom knows the character sets and the other representations.
        return "\\".join(map(str, value if isinstance(value, list | MultiValue) else [value])).strip("\0 ")

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        """Returns the first `count` numbers of a tag, or None unless that many are present and finite."""
        try:
            values = tuple(map(float, self.text(keyword).split("\\")[:count]))
        except ValueError:
            return None
        return values if len(values) == count and all(map(math.isfinite, values)) else None

    def number(self, keyword: str) -> float | None:
        return values[0] if (values := self.numbers(keyword, 1)) else None

    def word(self, keyword: str) -> int:
        """Returns the value of a binary integer tag such as Rows, or 0 if it is absent."""
        if keyword in self.unusual_vrs:
            return int(self.number(keyword) or 0)
        return int.from_bytes(self._raw(keyword)[:2], "big" if self.byte_order == ">" else "little")

    def _raw(self, keyword: str) -> bytes:
        if keyword not in _KEPT_KEYWORDS:
            raise KeyError(f"{keyword!r} is not among the tags that are read ahead; use Header.get")
        return self.raw.get(keyword, b"")
