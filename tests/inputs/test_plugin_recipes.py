import errno
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from kneec_runtime.engine.reader_service import ReaderService
from kneec_runtime.errors import RunError
from kneec_runtime.inputs import files, slices
from kneec_runtime.plan import Plugin, PluginInput
from tests.support.dicom_files import halve_pixel_data
from tests.support.scenes import STACK, groups

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugins" / "my_crop.py"
PRELUDE = """
import numpy as np
from kneec_runtime.inputs.volume import Volume

def read(study, settings):
    ones, first = np.ones((6, 32, 32), np.uint8), study.series[0].ordered()[0]
"""


def plugin(source, options="{}"):
    code = Plugin(file="mine.py", function="read", source=source, options_json=options)
    return PluginInput(code=code, slices=(4, 2), size=32)


def test_the_example_centres_an_off_centre_knee(scene):
    image = np.zeros((64, 64), np.uint16)
    image[8:24, 40:56] = 900
    scene.add(pixels=lambda _: image)
    volume = scene.read(plugin(EXAMPLE.read_text(), '{"crop_mm": 80}')).volumes["0"]
    assert volume.present == (True, False)
    assert volume.pixels[0, 8:24, 8:24].min() == 255 and np.count_nonzero(volume.pixels[0]) == 16 * 16


def test_a_plugin_shares_the_reading_and_the_failure_policy(scene, monkeypatch):
    scene.add()
    for path in scene.add("Coronal", count=2):
        halve_pixel_data(path)
    decoded, decode = [], slices.decode
    monkeypatch.setattr(slices, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    example = plugin(EXAMPLE.read_text())
    scene.read(STACK, example)
    assert len(decoded) == 6
    reading = scene.read(example)
    assert len(reading.damaged) == 2 and "series1" in reading.degraded and not reading.failed


@pytest.mark.parametrize(
    "errors", [[OSError(errno.ESTALE, "Stale")] * files.IMMEDIATE_ATTEMPTS, [MemoryError()]]
)
def test_a_passing_fault_of_the_machine_is_not_the_plugins(scene, monkeypatch, errors):
    monkeypatch.setattr(files, "MAX_WAIT_SECONDS", 0)
    (path,) = scene.add(count=1)
    opens = [*errors, files.open_slice(path), files.open_slice(path)]
    monkeypatch.setattr(files, "open_slice", Mock(side_effect=opens))
    service = ReaderService(groups(plugin(EXAMPLE.read_text())), test_decoders=False)
    (buffer := scene.root / "buffer").touch()
    outcome = service.read(scene.study, str(buffer)).outcome
    assert not (outcome.failed or outcome.damaged)


def test_a_plugin_sees_any_tag_and_cannot_spoil_other_groups(scene):
    scene.add(FlipAngle=150)
    body = "first.pixels()[:] = 0; assert first.header.get('EchoTime', 7) == 7\n"
    body += "    return Volume(ones * int(first.header.get('FlipAngle')), (True, True))"
    mine, stack = scene.read(plugin(f"{PRELUDE}    {body}"), STACK).volumes.values()
    assert (mine.pixels == 150).all() and np.array_equal(stack.pixels, scene.pixels(STACK))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("first.header.get('FlipAngel')", "not a DICOM keyword"),
        ("first.stored().array[:] = 0", "read-only"),
        ("return ones", "ndarray instead of a Volume"),
        ("return Volume(ones / 2, (True, True))", "float64"),
        ("return Volume(ones[1:], (True, True))", r"\(5, 32, 32\)"),
        ("return Volume(ones, (True,))", "each of 2 slots"),
        ("return Volume(ones, (True, False))", "marked absent"),
    ],
)
def test_a_faulty_plugin_is_named_with_the_study(scene, body, cause):
    scene.add(count=1)
    with pytest.raises(RunError, match=cause) as caught:
        scene.read(plugin(f"{PRELUDE}    {body}"))
    assert "mine.py:read" in str(caught.value) and "study study" in str(caught.value)
