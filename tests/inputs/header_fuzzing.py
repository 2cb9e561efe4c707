"""Mutates DICOM headers, and compares kneec's parser with pydicom's.

`python -m tests.inputs.header_fuzzing COUNT [SEED]` runs a longer campaign than the tests do.
"""

import io
import math
import random
import struct
import sys
import tempfile
import tracemalloc
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pydicom
from pydicom.multival import MultiValue

from kneec_runtime.inputs.decode import decode, layout_of, read_pixel_data
from kneec_runtime.inputs.elements import MAX_VALUE_BYTES
from kneec_runtime.inputs.files import DamagedFileError
from kneec_runtime.inputs.header import KEPT_TAGS
from kneec_runtime.inputs.header_reading import read_header

PYDICOM_DATA = Path(pydicom.__file__).parent / "data"
SAMPLES = ("MR_small", "MR_small_implicit", "MR_small_bigendian", "MR_small_RLE", "CT_small", "liver_1frame")
MAX_ALLOCATED_BYTES = 4 * 2**20
PIECES = (
    *(
        b"UN",
        b"SQ",
        b"OB",
        b"US",
        b"UL",
        b"SS",
        b"FD",
        b"DS",
        b"IS",
        b"LO",
        b"ZZ",
        b"\\",
        b"\xe9",
        b"\x1b",
        b" ",
    ),
    *(struct.pack("<L", length) for length in (0, 2, 0x4141, 0x7FFFFFFF, 0xFFFFFFFE, 0xFFFFFFFF)),
    *(struct.pack("<HHL", 0xFFFE, element, 0) for element in (0xE000, 0xE00D, 0xE0DD)),
    struct.pack("<HHL", 0xFFFE, 0xE000, 0xFFFFFFFF),
    bytes(8),
    bytes(4096),
)


def stored_values(path):
    """The file's pixels as kneec decodes them. Raises DamagedFileError."""
    header = read_header(str(path))
    if not header.complete:
        raise DamagedFileError(header.damage)
    layout = layout_of(header)
    return decode(header, layout, read_pixel_data(header, layout))


def seed_files():
    """Each sample as it is and with a sequence of undefined length, and the offsets of its elements."""
    seeds = []
    for name in SAMPLES:
        original = (PYDICOM_DATA / "test_files" / f"{name}.dcm").read_bytes()
        dataset, icon, nested = pydicom.dcmread(io.BytesIO(original)), pydicom.Dataset(), io.BytesIO()
        icon.Rows = icon.InstanceNumber = 2
        icon.is_undefined_length_sequence_item = True
        dataset.ReferencedImageSequence = [icon, pydicom.Dataset()]
        dataset["ReferencedImageSequence"].is_undefined_length = True
        dataset.SpecificCharacterSet, dataset.SeriesDescription = "ISO_IR 100", "DP pondérée FS"
        dataset.save_as(nested)
        for data in (original, nested.getvalue()):
            elements = pydicom.dcmread(io.BytesIO(data)).elements()
            starts = {each.tag: getattr(each, "value_tell", None) or each.file_tell for each in elements}
            kept = [start for tag, start in starts.items() if tag in KEPT_TAGS or tag == 0x00081140]
            seeds.append((data, [*starts.values(), *kept * 3], starts[0x7FE00010]))
    return seeds


def mutated(rng, seeds):
    original, starts, header_bytes = rng.choice(seeds)
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        near_an_element = rng.choice(starts) + rng.choice([-12, -8, -8, -6, -4, -4, -2, 0, 0, 1, 4, 8, 12])
        at = near_an_element if rng.random() < 0.7 else rng.randrange(128, header_bytes)
        piece = rng.choice(PIECES) if rng.random() < 0.6 else rng.randbytes(rng.randint(1, 2))
        action = rng.choices(["overwrite", "insert", "delete", "cut"], [16, 3, 1, 0.3])[0]
        end = {"overwrite": at + len(piece), "insert": at, "delete": at + rng.randint(1, 40), "cut": None}[
            action
        ]
        data[at:end] = piece if action in ("overwrite", "insert") else b""
    return bytes(data[132:] if rng.random() < 0.1 else data)


def attempt(read):
    try:
        return read()
    except Exception:
        return None


def kneec_values(header):
    values = {keyword: header.text(keyword) for keyword, vr in KEPT_TAGS.values() if vr not in (b"US", b"SQ")}
    return values | {keyword: header.word(keyword) for keyword, vr in KEPT_TAGS.values() if vr == b"US"}


def agrees(header, keyword, found, expected):
    """Compares as a recipe uses the value. None stands for one that pydicom cannot convert."""
    parts = list(expected) if isinstance(expected, list | MultiValue) else [expected]
    if isinstance(found, int):
        return not isinstance(parts[0], int) or found == parts[0]
    if all(isinstance(part, int | float) and math.isfinite(part) for part in parts):
        return len(found) >= MAX_VALUE_BYTES or header.numbers(keyword, len(parts)) == tuple(
            map(float, parts)
        )
    if all(isinstance(part, str) for part in parts) and len("\\".join(parts)) < MAX_VALUE_BYTES:
        return [part.strip("\0 ").strip() for part in found.split("\\")] == [
            part.strip("\0 ").strip() for part in parts
        ]
    return True


def compare(path, data):
    """How far the two parsers could be compared on this file. Raises AssertionError if they disagree."""
    path.write_bytes(data)
    tracemalloc.start()
    try:
        header = read_header(str(path))
        values = kneec_values(header)
        assert tracemalloc.get_traced_memory()[1] < MAX_ALLOCATED_BYTES, "a large allocation"
    finally:
        tracemalloc.stop()
    dataset = attempt(lambda: pydicom.dcmread(io.BytesIO(data), force=True))
    if dataset is None or "PixelData" not in dataset:
        return "pydicom finds no pixels"
    before_pixels = pydicom.dcmread(io.BytesIO(data), force=True, stop_before_pixels=True)
    assert header.complete, header.damage
    for keyword, found in values.items():
        source = before_pixels.file_meta if keyword == "TransferSyntaxUID" else before_pixels
        if keyword in source:
            expected = attempt(lambda source=source, keyword=keyword: source[keyword].value)
            assert agrees(header, keyword, found, expected), (keyword, found, expected)
        else:
            assert not found or keyword == "TransferSyntaxUID", (keyword, found)
    pixels = attempt(lambda: dataset.pixel_array) if math.prod(header.shape) < 2**20 else None
    if pixels is None or pixels.ndim != 2:
        return "same values"
    assert np.array_equal(stored_values(path), pixels), "other pixels"
    return "same values and pixels"


def campaign(folder, count, seed):
    """The number of files with each outcome, and each disagreement with the number of its file."""
    rng, seeds, outcomes, disagreements = random.Random(seed), seed_files(), Counter(), []
    with warnings.catch_warnings(action="ignore"):
        for number in range(count):
            try:
                outcomes[compare(folder / "slice.dcm", mutated(rng, seeds))] += 1
            except (AssertionError, DamagedFileError) as error:
                disagreements.append(f"{number}: {error!r}"[:300])
    return outcomes, disagreements


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        outcomes, disagreements = campaign(Path(scratch), int(sys.argv[1]), int((*sys.argv, 0)[2]))
    print(dict(outcomes), *disagreements, sep="\n")
    sys.exit(bool(disagreements))
