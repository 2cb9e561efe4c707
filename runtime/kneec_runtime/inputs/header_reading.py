"""Reads a DICOM file's `Header`, fetching as few bytes as possible."""

import os
import re
import zlib
from contextlib import suppress
from io import BytesIO, FileIO

from pydicom import dcmread
from pydicom.dataelem import RawDataElement
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian

from kneec_runtime.inputs import files
from kneec_runtime.inputs.elements import PIXEL_DATA, DicomElement, walk
from kneec_runtime.inputs.files import DamagedFileError, FileUnavailableError, Retries
from kneec_runtime.inputs.header import KEPT_TAGS, Header

FIRST_READ_BYTES = 16 * 2**10
MAX_HEADER_BYTES = 8 * 2**20

_PREAMBLE_BYTES = 128
_COMMAND_GROUP, _META_GROUP = 0, 2
_PIXEL_DATA_TAG = re.compile(rb"\xe0\x7f\x10\x00|\x7f\xe0\x00\x10")
_SYNTAX = "TransferSyntaxUID"
_DATA_SET_TAGS = {tag: entry for tag, entry in KEPT_TAGS.items() if tag >> 16 != _META_GROUP}


class _IncompleteHeader(DamagedFileError):
    """A file ends before its pixel data. Its partial header can still be used to sort the slice."""

    def __init__(self, header: Header) -> None:
        super().__init__(header.damage)
        self.header = header


def read_header(path: str, retries: Retries | None = None) -> Header:
    """Reads a DICOM file's header. For a damaged file it returns a header whose `complete` is false."""
    try:
        return (retries or Retries()).call(_read, path)
    except _IncompleteHeader as damage:
        return damage.header
    except DamagedFileError as damage:
        return Header(path, damage=str(damage))


def _read(path: str) -> Header:
    with files.classify_read_errors(path), files.open_slice(path) as file:
        file_bytes = os.fstat(file.fileno()).st_size
        if file_bytes > files.MAX_FILE_BYTES:
            raise DamagedFileError(
                f"the file has {file_bytes} bytes, over the limit of {files.MAX_FILE_BYTES >> 20} MiB"
            )
        head = b""
        for size in (FIRST_READ_BYTES, 16 * FIRST_READ_BYTES, MAX_HEADER_BYTES):
            more = memoryview(bytearray(min(size, file_bytes) - len(head)))
            head += more[: files.read_up_to(file, more)]
            header = _parse(path, head, file, file_bytes)
            if header.complete:
                return header
            if len(head) < min(size, file_bytes):
                raise FileUnavailableError(f"only {len(head)} of its {file_bytes} bytes could be read")
            if size >= file_bytes:
                if recovered := _parse_with_pydicom(path, head):
                    return recovered
                raise _IncompleteHeader(header)
    raise DamagedFileError(f"no PixelData within the limit of {MAX_HEADER_BYTES >> 20} MiB for a header")


def _parse(path: str, head: bytes, file: FileIO, file_bytes: int) -> Header:
    has_preamble = head[_PREAMBLE_BYTES : _PREAMBLE_BYTES + 4] == b"DICM"
    meta, _, first = walk(head, _PREAMBLE_BYTES + 4 if has_preamble else 0, "<", KEPT_TAGS, _META_GROUP)
    header = Header(path, meta, file_bytes=file_bytes)
    if _SYNTAX not in meta and first:
        # As pydicom guesses it: no file starts with so high a group unless its bytes are swapped.
        swapped = first.tag >> 16 >= 1024 and head[first.offset + 4 : first.offset + 6].isupper()
        meta[_SYNTAX] = (ExplicitVRBigEndian if swapped else ImplicitVRLittleEndian).encode()
    data, start = head, first.offset if first else len(head)
    if header.syntax == DeflatedExplicitVRLittleEndian:
        # Here `first` only marks the start of the compressed stream. It is not a real element.
        data, start = _inflate(file, start, file_bytes), 0
    elif first and first.tag >> 16 == _COMMAND_GROUP:
        first = walk(head, start, "<", {}, _COMMAND_GROUP).stop
        start = first.offset if first else len(head)
    values, header.unusual_vrs, header.pixel_data = walk(data, start, header.byte_order, _DATA_SET_TAGS)
    header.raw |= values
    end = header.pixel_data.offset if header.pixel_data else len(head)
    header.head = head[:end] if data is head and end <= FIRST_READ_BYTES else None
    if data is not head and not header.complete:
        raise DamagedFileError("no PixelData at the start of the deflated data")
    if not (has_preamble or header.complete):
        return Header(path, damage="not a DICOM file")
    return header


def _parse_with_pydicom(path: str, data: bytes) -> Header | None:
    """Parses a whole file with pydicom, after the fast parser has failed on it.

    pydicom tolerates some malformed sequences.
    """
    if not _PIXEL_DATA_TAG.search(data):
        return None
    with suppress(DamagedFileError), files.classify_read_errors(path):
        dataset = dcmread(BytesIO(data), force=True)
        pixels = dataset.get_item(PIXEL_DATA)
        if isinstance(pixels, RawDataElement):
            # Every kept value is marked as unusual, which leaves its reading to pydicom too.
            kept = {keyword: b"" for tag, (keyword, _) in _DATA_SET_TAGS.items() if tag in dataset}
            syntax = dataset.file_meta.get(_SYNTAX) or ImplicitVRLittleEndian
            element = DicomElement(PIXEL_DATA, pixels.value_tell, pixels.value_tell, pixels.length)
            raw = kept | {_SYNTAX: syntax.encode()}
            return Header(path, raw, None, element, len(data), unusual_vrs=kept)
    return None


def _inflate(file: FileIO, offset: int, file_bytes: int) -> bytes:
    """The start of a deflated data set, after inflating all of it to check it against the size limit."""
    compressed = memoryview(bytearray(file_bytes - offset))
    file.seek(offset)
    files.read_up_to(file, compressed)
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    start = inflater.decompress(compressed, MAX_HEADER_BYTES)
    for _ in range(files.MAX_FILE_BYTES // MAX_HEADER_BYTES - 1):
        inflater.decompress(inflater.unconsumed_tail, MAX_HEADER_BYTES)
    if not inflater.eof:
        raise DamagedFileError(
            f"the deflated data is cut short or inflates past {files.MAX_FILE_BYTES >> 20} MiB"
        )
    return start
