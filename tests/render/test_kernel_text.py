"""What the three files of a build say."""

import ast
import json
import random
from pathlib import Path

import pytest
from pydantic import ValidationError

import kneec_runtime
from kneec.render.kernel import KERNEL_LIMIT, SIGNATURE, render, render_kernel
from kneec_runtime.plan import Plan, Plugin, PluginModel
from tests.support.small_catalog import command

PLUGIN = "def build(context):\n    pass\n"


def values(script):
    """What the script assigns. Under another name than `__main__` it starts nothing."""
    namespace = {"__name__": "kernel"}
    exec(script, namespace)
    return Plan.model_validate_json(namespace["PLAN"]), namespace["RUNTIME"]


def test_the_kernel_holds_the_plan_and_the_runtime_as_they_are(folder):
    plan = folder.family().plan()
    script = render_kernel(plan)
    carried, runtime = values(script)
    assert carried == plan
    root = Path(kneec_runtime.__file__).parents[1]
    assert all(text.strip() == (root / name).read_text("utf-8").strip() for name, text in runtime.items())
    assert "kneec_runtime/engine/main.py" in runtime
    assert not any(name.startswith("kneec_runtime/local/") for name in runtime)
    assert script.startswith(SIGNATURE)
    assert "# family  net: 1 member, resnet18 at 64 px, window_attention, 13 windows of stack15\n" in script


def test_users_text_stays_text(folder):
    plan = folder.family().plan()
    statements = len(ast.parse(render_kernel(plan)).body)
    pieces = [
        "'",
        "'''",
        '"""',
        "\\",
        "\n",
        "\r",
        "\0",
        "\f",
        "\u2028",
        "膝",
        "🦵",
        "{{ 1 }}",
        "{% x %}",
        "\\N{",
    ]
    pieces += ['{"name":', "\nraise SystemExit\n", "coding: utf-7"]
    draw = random.Random(0)
    for _ in range(12):
        text = "".join(draw.choices(pieces, k=14))
        model = PluginModel(code=Plugin(file=text, function="build", source=text))
        family = plan.families[0].model_copy(update={"name": text, "model": model, "rename": ((text, text),)})
        odd = plan.model_copy(update={"families": (family,)})
        script = render_kernel(odd)
        assert script.isascii()
        assert len(ast.parse(script.encode()).body) == statements
        assert values(script)[0] == odd


def test_a_large_kernel_compresses_its_runtime_and_one_past_the_limit_is_refused(folder):
    def build_with(padding):
        (folder.path / "big.py").write_text(PLUGIN + "#" * padding)
        folder.family(encoder=None, head=None, model="big.py:build", seconds_per_study=1).spec()
        return folder.build()

    kernel = folder.output / "my-spec" / "kernel.py"
    assert build_with(0).exit_code == 0
    readable = kernel.read_text()
    assert "def run_kernel" in readable
    padding = 650_000  # about the room that version 0.1.0 left
    assert build_with(padding).exit_code == 0
    assert "def run_kernel" not in kernel.read_text() and values(kernel.read_text())[1] == values(readable)[1]
    room = padding + KERNEL_LIMIT - 1 - kernel.stat().st_size
    assert build_with(room).exit_code == 0
    refused = build_with(room + 1)
    assert (refused.exit_code, kernel.stat().st_size) == (1, 899_999)
    assert "the limit is 900,000" in refused.stderr


def test_metadata(folder):
    sources = {
        "public": {"dataset": "them/raptor", "local": "copy"},
        "older": {"dataset": "knee-v1"},
        "trained": {"kernel": "them/training"},
        "hub": {"model": "them/dino/pytorch/small/2"},
        "unused": {"dataset": "them/other"},
    }
    folder.catalog(owner="my-name", sources=sources)
    for name in ("public", "older", "trained", "hub"):
        folder.family(name, source=name)
    folder.spec("families: [public, older, trained, hub, alpha]\nreducer: prob")
    assert folder.build().exit_code == 0
    metadata = json.loads((folder.output / "my-spec" / "kernel-metadata.json").read_text())
    (upload,) = [name for name in metadata["dataset_sources"] if name.startswith("my-name/kneec-")]
    assert metadata == {
        "id": "my-name/my-spec",
        "title": "my-spec",
        "code_file": "kernel.py",
        "language": "python",
        "kernel_type": "script",
        "is_private": True,
        "enable_gpu": True,
        "enable_tpu": False,
        "enable_internet": False,
        "machine_shape": "NvidiaTeslaT4",
        "competition_sources": ["rsna-knee-abnormality-detection"],
        "dataset_sources": ["my-name/knee-v1", upload, "them/raptor"],
        "kernel_sources": ["them/training"],
        "model_sources": ["them/dino/pytorch/small/2"],
    }


def test_plan_json_is_the_plan_with_its_format(folder):
    plan = folder.family().plan()
    text = render(plan)["plan.json"]
    assert Plan.model_validate_json(text) == plan
    assert json.loads(text)["format"] == 1
    with pytest.raises(ValidationError, match="format"):
        Plan.model_validate(json.loads(text) | {"format": 2})


def test_every_output_of_a_trial_says_so(folder):
    spec = folder.spec("families: [alpha]\nreducer: prob\ntrial: true")
    assert "TRIAL" in folder.build().stdout
    assert "TRIAL" in command("plan", spec).stdout
    assert json.loads(command("plan", spec, "--format", "json").stdout)["trial"] is True
    assert "# TRIAL" in (folder.output / "my-spec" / "kernel.py").read_text()
