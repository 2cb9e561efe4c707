"""A recipe that calls pydicom itself gets the same datasets, read ahead, reread and with more decoders."""

import errno
import itertools
import os
import pickle
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pydicom
import pytest

from kneec_runtime.errors import MachineError, RunError
from kneec_runtime.inputs import codecs, files, pydicom_hooks
from kneec_runtime.inputs.pydicom_hooks import parsing, read_ahead
from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.plan import ArraysInput, Plugin
from tests.support import dicom_files
from tests.support.scenes import groups

plain_dcmread = pydicom_hooks.dcmread
RECIPE = """
from pydicom import dcmread
import the_test

def read(study, settings):
    the_test.body(dcmread, sorted(study.folder.glob("*/*.dcm")))
    return {"done": [1]}
"""


@pytest.fixture
def run(scene, monkeypatch):
    """Runs `body(dcmread, paths)` inside a recipe, always on the same reader."""
    bridge = sys.modules.setdefault("the_test", types.ModuleType("the_test"))
    settings = ArraysInput(code=Plugin(file="theirs.py", function="read", source=RECIPE))
    with StudyReader(groups(settings)) as reader:

        def read(body):
            bridge.body = body
            return reader.read(scene.study)

        yield read


@pytest.fixture
def opened(monkeypatch):
    paths, open_slice = [], files.open_slice
    monkeypatch.setattr(files, "open_slice", lambda path: paths.append(path) or open_slice(path))
    return paths


def decode_what_can_be(dcmread, paths):
    for path in paths:
        with suppress(Exception):
            dcmread(path).pixel_array  # noqa: B018


def outcome(dcmread, path, options):
    try:
        dataset = dcmread(path, **options)
    except Exception as error:
        return type(error)
    saved = BytesIO()
    with suppress(Exception):
        dataset.save_as(saved)
    facts = [getattr(dataset, name) for name in ("filename", "timestamp", "preamble", "original_encoding")]
    found = type(dataset), facts, dataset.original_character_set, str(dataset), saved.getvalue()
    if "defer_size" not in options:
        assert pickle.loads(pickle.dumps(dataset)) == dataset
    # What one caller does to its dataset must not reach the next.
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.RLELossless
    for element in dataset.iterall():
        element.value = element.value if element.VR == "SQ" else None
    return found


def add_sequence(path):
    dataset, item = plain_dcmread(path), pydicom.Dataset()
    dataset.SpecificCharacterSet, item.PatientName = "ISO_IR 192", "Zoë"
    dataset.ReferencedImageSequence = [item]
    dataset["ReferencedImageSequence"].is_undefined_length = True
    dataset.add_new("DataSetTrailingPadding", "OB", bytes(8))
    dataset.save_as(path)


def deflate(path):
    dataset = plain_dcmread(path)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path)


@pytest.mark.filterwarnings("ignore")
def test_every_call_gives_what_pydicom_gives(scene, run):
    changes = [
        *dicom_files.DAMAGES,
        *(lambda path, name=name: dicom_files.reencode(path, name) for name in dicom_files.ENCODINGS),
        lambda path: dicom_files.edit(path, EncapsulatedDocument=b"\xe0\x7f\x10\x00" * 9000),
        lambda path: path.write_bytes(path.read_bytes()[132:]),
        lambda path: path.write_bytes(path.read_bytes()[:500]),
        lambda path: (dicom_files.reencode(path, "jpeg_lossless"), dicom_files.cut_short(path)),
        add_sequence,
        deflate,
    ]
    for path, change in zip(scene.add(count=len(changes)), changes, strict=True):
        change(path)
    calls = [
        {"stop_before_pixels": True},
        {},
        {"force": True},
        {"defer_size": 100},
        {"specific_tags": ["Rows", 0x7FE00010]},
        {"specific_tags": [(0x20, 0x32)], "stop_before_pixels": True},
    ]

    def compare(dcmread, paths):
        for path, kind, options in itertools.product(paths, (str, Path), calls):
            assert outcome(dcmread, kind(path), options) == outcome(plain_dcmread, kind(path), options)
        with pytest.raises(FileNotFoundError):
            dcmread(paths[0].with_name("absent.dcm"))

    run(compare)


@pytest.mark.parametrize("encoding", dicom_files.ENCODINGS)
@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_pixel_array_decodes_every_syntax_exactly(scene, run, encoding, dtype):
    pixels = np.random.default_rng(0).integers(0, 4096, (64, 64)) - (2048 if dtype is np.int16 else 0)
    path, *_ = scene.add(count=1)
    dicom_files.edit(path, pixels.astype(dtype), BitsStored=12, PhotometricInterpretation="MONOCHROME1")
    dicom_files.reencode(path, encoding)
    found = []
    run(lambda dcmread, paths: found.append(dcmread(paths[0]).pixel_array))
    assert found[0].dtype == dtype and np.array_equal(found[0], pixels)


def test_pixel_array_decodes_jpeg_ls_from_another_encoder():
    pydicom_hooks.install_hooks()
    samples = Path(pydicom.__file__).parent / "data" / "test_files"
    compressed, plain = (plain_dcmread(samples / f"MR_small{end}.dcm") for end in ("_jpeg_ls_lossless", ""))
    assert np.array_equal(compressed.pixel_array, plain.pixel_array)


def test_a_decoder_without_disk_space_is_not_taken_for_damage(scene, run, monkeypatch):
    dicom_files.reencode(scene.add(count=1)[0], "jpeg_lossless")
    monkeypatch.setattr(
        codecs.tempfile, "TemporaryDirectory", Mock(side_effect=OSError(errno.ENOSPC, "full"))
    )
    with pytest.raises(RunError, match="this machine cannot decode"):
        run(decode_what_can_be)


def test_files_are_opened_together_and_once_and_parsed_once(scene, run, opened, monkeypatch):
    scene.add(count=8), scene.add("Coronal", count=8)

    def two_passes(dcmread, paths):
        for path in paths:
            dcmread(path, stop_before_pixels=True)
        with ThreadPoolExecutor(4) as pool:
            assert len(list(pool.map(lambda path: dcmread(path).pixel_array, paths))) == 16

    run(two_passes)
    opened.clear()
    parsed, open_slice, together = [], files.open_slice, threading.Barrier(16, timeout=30)
    monkeypatch.setattr(files, "open_slice", lambda path: (together.wait(), open_slice(path))[1])
    monkeypatch.setattr(parsing, "dcmread", lambda *a, **k: parsed.append(1) or plain_dcmread(*a, **k))
    assert run(two_passes).damaged == ()
    assert len(opened) == len(set(opened)) == len(parsed) == 16


def test_code_that_reads_little_has_little_fetched(scene, run, opened):
    scene.add(count=30), scene.add("Coronal", count=30)
    for _ in range(3):
        run(lambda dcmread, paths: decode_what_can_be(dcmread, paths[::15]))
    assert len(opened) == 3 * 4


def test_a_study_larger_than_the_budget_is_read_within_it(scene, run, opened, monkeypatch):
    budget = 5 * scene.add(count=30)[0].stat().st_size
    monkeypatch.setattr(read_ahead, "FRAME_CACHE_BYTES", budget)

    def read_all(dcmread, paths):
        (study,) = set(pydicom_hooks._studies.values())
        for path in paths:
            assert dcmread(path) == plain_dcmread(path)
            wait(list(study._ahead._fetches.values()))  # A fetch that is under way may evict another.
            kept = [fetch.result() for fetch in study._ahead._fetches.values()]
            assert sum(len(content.data) for content in kept if content) <= budget

    run(read_all), run(read_all)
    assert len(opened) <= 2 * 2 * 30


def fail_opens(monkeypatch, number, times):
    attempts, open_slice = [], files.open_slice

    def failing(path):
        attempts.append(path)
        if attempts.count(path) <= times:
            raise OSError(number, os.strerror(number))
        return open_slice(path)

    monkeypatch.setattr(files, "open_slice", failing)


def test_a_passing_error_never_reaches_the_code(scene, run, monkeypatch, pauses):
    scene.add(count=4)
    fail_opens(monkeypatch, errno.EIO, times=3)
    reading = run(lambda dcmread, paths: [dcmread(path).pixel_array for path in paths])
    assert (reading.damaged, reading.degraded) == ((), None)


def test_a_fault_of_the_machine_is_raised_though_the_code_swallows_it(scene, run, monkeypatch):
    scene.add(count=4)
    fail_opens(monkeypatch, errno.EMFILE, times=99)
    with pytest.raises(MachineError, match="Too many open files"):
        run(decode_what_can_be)


def test_damage_that_the_code_swallows_is_counted(scene, run):
    paths, lost = scene.add(count=6), scene.add("Coronal", count=3)
    dicom_files.make_garbage(paths[0]), dicom_files.halve_pixel_data(paths[1])
    dicom_files.halve_pixel_data(lost[0]), dicom_files.cut_short(lost[1])
    reading = run(decode_what_can_be)
    expected = {f"{path.parent.name}/{path.name}" for path in (*paths[:2], *lost[:2])}
    assert {line.partition(":")[0] for line in reading.damaged} == expected
    assert reading.degraded == f"most slices of series {lost[0].parent.name} could not be used"
