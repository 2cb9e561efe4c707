"""Builds the same Dataset as `dcmread` would from a file's bytes, but parses each header only once."""

import copy
from contextlib import suppress
from io import BytesIO
from typing import Any

from pydicom import DataElement, Dataset, FileDataset, FileMetaDataset, dcmread
from pydicom.dataelem import RawDataElement
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag, Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"
_CHARACTER_SET = Tag("SpecificCharacterSet")
_ELEMENT_HEADER_BYTES = 12

Elements = dict[BaseTag, DataElement | RawDataElement]


class ParsedHeader:
    """The cached header of an ordinary little-endian DICOM file, from which editable Datasets are copied."""

    def __init__(self, dataset: FileDataset, pixels_offset: int, implicit_vr: bool) -> None:
        self._dataset, self._pixels_offset, self._implicit_vr = dataset, pixels_offset, implicit_vr
        dataset.buffer = None

    @classmethod
    def of(cls, data: bytes) -> "ParsedHeader | None":
        """Parses a header.

        Returns None if the file is unusual in any way, or if `data` ends before the pixels.
        """
        if _PIXEL_DATA_TAG not in data:
            return None
        buffer = BytesIO(data)
        with suppress(Exception):  # pydicom raises it again when it is given the whole file.
            dataset = dcmread(buffer, stop_before_pixels=True)
            offset = buffer.tell()
            raw = [element for element in dataset.values() if isinstance(element, RawDataElement)]
            if (
                data.startswith(_PIXEL_DATA_TAG, offset)
                and offset + _ELEMENT_HEADER_BYTES <= len(data)
                and dataset.file_meta.TransferSyntaxUID != DeflatedExplicitVRLittleEndian
                and raw[-1].tag.group != 0  # Command elements come last, and have an encoding of their own.
                and raw[-1].is_little_endian
            ):
                return cls(dataset, offset, raw[-1].is_implicit_VR)
        return None

    def dataset(self, whole_file: bytes | None, specific_tags: Any) -> FileDataset | None:
        """A new Dataset, with the pixel data if `whole_file` is given, or None if that is malformed."""
        parsed = self._dataset
        elements: Elements = dict(parsed.items())
        if whole_file is not None:
            buffer = BytesIO(whole_file)
            buffer.seek(self._pixels_offset)
            rest = data_element_generator(
                buffer, self._implicit_vr, True, encoding=parsed.original_character_set
            )
            try:
                elements |= {element.tag: element for element in rest}
            except Exception:
                return None
        if specific_tags:
            wanted = {_CHARACTER_SET, *map(Tag, specific_tags)}
            elements = {tag: element for tag, element in elements.items() if tag in wanted}
        file_meta = FileMetaDataset(_copied(dict(parsed.file_meta.items())))
        implicit, little = map(bool, parsed.original_encoding)
        dataset = FileDataset(
            BytesIO(), Dataset(_copied(elements)), parsed.preamble, file_meta, implicit, little
        )
        for new, old in ((file_meta, parsed.file_meta), (dataset, parsed)):
            was_implicit, was_little = old.original_encoding
            new.set_original_encoding(was_implicit, was_little, copy.copy(old.original_character_set))
        return dataset


def _copied(elements: Elements) -> Elements:
    """Replaces each mutable, already converted element with a copy, in place. Raw elements are immutable."""
    for tag, element in elements.items():
        if isinstance(element, DataElement):
            is_plain = isinstance(element.value, str | int | bytes)
            elements[tag] = copy.copy(element) if is_plain else copy.deepcopy(element)
    return elements
