"""A recipe that declares no shape may return any arrays."""

import numpy as np
import pytest
import torch

from kneec_runtime.errors import PluginError
from kneec_runtime.inputs.arrays import InvalidArraysError, as_arrays, is_blank
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.plan import ArraysInput, Plugin
from tests.support.pipeline_project import Pipeline
from tests.support.scenes import STACK

RAMP = np.arange(24).reshape(2, 3, 4)


def recipe(result):
    source = f"import numpy as np\n\ndef read(study, settings):\n    return {result}\n"
    return ArraysInput(code=Plugin(file="mine.py", function="read", source=source))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (RAMP.astype(">u2"), torch.uint16),
        (RAMP.astype(">f8"), torch.float64),
        (RAMP.astype(np.float16)[::-1, :, ::2].T, torch.float16),
        (np.broadcast_to(np.int8(-3), (2, 2)), torch.int8),
        (RAMP.astype(np.longdouble), torch.float64),
        (RAMP > 3, torch.bool),
        (np.empty((0, 3, 8, 8), np.uint8), torch.uint8),
        (np.float64(0.1), torch.float64),
        (np.array([np.nan, np.inf], np.float32), torch.float32),
        (7, torch.int64),
        (True, torch.bool),
        (0.5, torch.float32),
        ([[0.5, 1], (2, 3)], torch.float32),
        ([RAMP / 7, RAMP / 9], torch.float64),
        (torch.ones(2, 3, requires_grad=True).T, torch.float32),
        (torch.ones(2, dtype=torch.bfloat16), torch.float32),
    ],
)
def test_a_value_reaches_torch_with_its_numbers_and_shape(value, dtype):
    tensor = torch.from_numpy(as_arrays({"x": value})["x"])
    expected = np.array(value.tolist() if isinstance(value, torch.Tensor) else value, np.float64)
    assert tensor.dtype == dtype and tensor.is_contiguous()
    np.testing.assert_array_equal(tensor.double().numpy(), expected, strict=True)


def test_a_recipe_may_use_its_array_again():
    mine = RAMP.copy()
    arrays = as_arrays({"x": mine})
    mine[:] = 0
    assert np.array_equal(arrays["x"], RAMP)


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        ((RAMP, RAMP), "a tuple instead of a dictionary"),
        ({0: RAMP}, "the key 0"),
        ({"plane": "axial"}, "text under 'plane'"),
        ({"side": None}, "under 'side'"),
        ({"series": {"a": RAMP}}, "a dict under 'series'"),
        ({"series": [RAMP, RAMP[:1]]}, "give each array of a different shape its own key"),
        ({"x": np.ma.array([1, 2], mask=[0, 1])}, "masked array"),
        ({"x": RAMP, "huge": np.broadcast_to(np.float32(1), (2**20, 2**20))}, "limit of 2 GiB.*'huge'"),
    ],
)
def test_anything_else_is_refused_by_name(returned, words):
    with pytest.raises(InvalidArraysError, match=words):
        as_arrays(returned)


@pytest.mark.parametrize(
    ("arrays", "blank"),
    [
        ({"images": RAMP * 0, "positions": RAMP[0]}, True),
        ({"images": RAMP[:0], "side": np.array(1)}, True),
        ({"images": RAMP * np.nan}, True),
        ({"images": np.where(RAMP == 23, 1, np.nan)}, False),
        ({"images": RAMP // 23, "masks": np.zeros((2, 1, 3, 4))}, False),
        ({"slice_count": np.array(30)}, False),
    ],
)
def test_only_the_images_decide_whether_a_study_is_blank(arrays, blank):
    assert is_blank(arrays) == blank


def test_a_recipe_that_finds_nothing_fails_or_degrades_the_study(scene):
    scene.add()
    zeros = recipe("{'images': np.zeros((2, 4, 4))}")
    assert "returned nothing" in scene.read(STACK, recipe("None")).failed
    assert "no usable image" in scene.read(zeros).failed
    reading = scene.read(STACK, zeros)
    assert (reading.failed, reading.blank) == (None, ("1",)) and reading.degraded
    with pytest.raises(PluginError, match=r"mine.py:read returned text under 'uid'"):
        scene.read(recipe("{'uid': study.uid}"))


def test_rows_keep_the_table_s_own_columns_and_spellings(tmp_path):
    competition = Pipeline(tmp_path).plan().competition
    columns = competition.columns
    header = [
        columns.series,
        columns.study.lower(),
        columns.plane,
        columns.fluid,
        columns.fat_suppressed,
        "Coil",
    ]
    rows = [
        ["b", "s", "SAG", "1.0", "", "knee, 8"],
        ["a", "t", "Axial", "0", "0", ""],
        ["a", "s", "", "", "", ""],
    ]
    lines = [";".join(row) for row in (header, *rows)]
    (tmp_path / competition.test.series).write_text("\n".join(lines), encoding="utf-8-sig")
    (tmp_path / competition.test.studies).write_text(f"{columns.study}\ns\nu\n")
    first, second = list_studies(tmp_path, competition, "test")
    assert first.rows == tuple(dict(zip(header, row, strict=True)) for row in rows[::2])
    assert second.rows == ()
