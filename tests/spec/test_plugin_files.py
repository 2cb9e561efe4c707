"""Plug-in files are checked as text, and travel in the plan."""

import hashlib

import pytest

from kneec.cost.reading import input_size

BUILD = "def build(context):\n    pass\n"


def with_model(folder, source, model="my_net.py:build", **keys):
    (folder.path / "my_net.py").write_bytes(source.encode())
    return folder.family(**{"encoder": None, "head": None, "model": model, "seconds_per_study": 1} | keys)


def test_the_file_is_bundled_and_never_run(folder):
    source = f"open({str(folder.path / 'ran')!r}, 'w')\n{BUILD}"
    code = with_model(folder, source, options={"width": 8}).plan().families[0].model.code
    assert (code.source, code.options) == (source, {"width": 8})
    assert code.sha256 == hashlib.sha256(source.encode()).hexdigest()
    assert folder.build().exit_code == 0
    assert not (folder.path / "ran").exists()


def test_an_edit_changes_the_plan_and_line_endings_do_not(folder):
    texts = (BUILD, "\ufeff" + BUILD.replace("\n", "\r\n"), BUILD + "WIDTH = 2\n")
    plain, windows, edited = (with_model(folder, text).plan().sha256 for text in texts)
    assert plain == windows != edited


@pytest.mark.parametrize(
    ("line", "module"),
    [
        ("import numpy, gdcm", "gdcm"),
        ("from pylibjpeg.utils import get_decoders", "pylibjpeg.utils"),
        ("if True: import onnxruntime as ort", "onnxruntime"),
        ("def late(): import tensorrt", "tensorrt"),
        ("import kneec", "kneec"),
        ("import my_layers", "my_layers"),
        ("import imghdr", "imghdr"),
        ("import profiling", "profiling"),
        ("from string import templatelib", "string.templatelib"),
        ("from kneec_runtime import local", "kneec_runtime.local"),
    ],
)
def test_an_import_that_kaggle_lacks_stops_the_build(folder, line, module):
    problem = with_model(folder, f"import torch\n{line}\n{BUILD}").problem()
    assert problem.message.startswith(f"{module!r} is not among")
    assert (problem.place.file, problem.place.line) == ("my_net.py", 2)
    assert "docs/plugins.md" in problem.help
    assert folder.build().exit_code == 2


def test_imports_that_do_no_harm(folder):
    source = (
        "import os.path, cv2, timm.layers\nfrom torch import nn\nfrom kneec_runtime.plan import Plan\n"
        "try:\n    import gdcm\nexcept ImportError:\n    gdcm = None\n"
        "if typing.TYPE_CHECKING:\n    import kneec\n"
        'if __name__ == "__main__":\n    import my_training\n'
    )
    assert with_model(folder, source + BUILD).plan().families[0].model.kind == "plugin"


@pytest.mark.parametrize(
    ("source", "keys", "cause"),
    [
        (BUILD, {"model": "my_net.py:biuld"}, "did you mean 'build'?"),
        (BUILD, {"model": "absent.py:build"}, "cannot read"),
        (BUILD, {"model": "my_net.py"}, "FILE.py:FUNCTION"),
        ("def build(:\n", {}, "is not valid Python"),
        (BUILD, {"encoder": "resnet18"}, "`model` replaces it"),
        (BUILD, {"options": {"rate": float("nan")}}, "finite"),
    ],
)
def test_plugins_that_are_refused(folder, source, keys, cause):
    assert cause in str(with_model(folder, source, **keys).problem())


def test_a_recipe_declares_its_shape(folder):
    (folder.path / "my_crop.py").write_text("def read(study, settings):\n    pass\n")
    folder.catalog(inputs={"own": {"recipe": "my_crop.py:read", "slices": [4, 6], "size": 32}})
    plan = folder.family(input="own").plan()
    assert (input_size(plan.groups[0]).max_bytes, plan.families[0].windows) == (10 * 32 * 32, 8)
    assert "equal depth" in folder.family(input="own", head="slot_attention").problem().help
    assert "needs planes" in folder.family(input="own", view="mirrored").problem().message
    (folder.path / "my_crop.py").write_text("from imagecodecs import imread as read\n")
    assert "'imagecodecs'" in folder.family(input="own").problem().message


@pytest.mark.parametrize(
    "line",
    [
        "lazy import json",
        "name = t'{1}'",
        "try: pass\nexcept OSError, KeyError: pass",
        "[*x for x in ()]",
        "{**x for x in ()}",
    ],
)
def test_syntax_that_is_newer_than_kaggles_python_is_refused(folder, line):
    assert "is not valid Python" in with_model(folder, f"{line}\n{BUILD}").problem().message
    (folder.path / "layers.py").write_text(line)
    assert "cannot be read as Python" in with_model(folder, f"import layers\n{BUILD}").problem().message
