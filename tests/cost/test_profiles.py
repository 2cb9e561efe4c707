"""Which machine a profile is for, and which work its timings apply to."""

import json

import pytest
import yaml

from kneec import InputError, load_catalog, load_spec
from kneec.cost.estimate import estimate
from kneec.spec.profile_schema import encoder_key, input_key
from tests.cost.round_profile import NET, cost, figure, with_profile
from tests.support.small_catalog import command


def edit_profile(folder, **keys):
    path = folder.path / "round.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | keys))
    return folder


def planned(folder):
    result = command("plan", folder.spec(), "--format", "json")
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize(
    ("keys", "is_kaggle"),
    [
        ({}, True),
        ({"name": "2 x Tesla T4, 4 cores"}, True),
        ({"name": "2 x NVIDIA GeForce RTX 4090, 32 cores"}, False),
        ({"name": "1 x Tesla T4, 2 cores", "lanes": 1}, False),
        ({"device": "cpu"}, False),
        ({"accelerator": None}, False),
    ],
)
def test_a_profile_without_an_accelerator_is_recognised_by_its_machine(folder, keys, is_kaggle):
    catalog = load_catalog(edit_profile(with_profile(folder), **keys).catalog_path)
    assert (catalog.kaggle_profile == catalog.profile) == is_kaggle


def test_a_slow_laptop_does_not_refuse_a_submission(folder):
    edit_profile(with_profile(folder, {"resnet18@64": figure(100)}), device="cpu")
    status, shown = planned(folder)
    assert shown["minutes"]["total"] > 540 > shown["kaggle"]["minutes"]["total"]
    assert status == folder.build().exit_code == 0
    assert "checked against Kaggle" in command("plan", folder.spec()).stdout


def test_a_fast_workstation_does_not_pass_a_submission_that_would_time_out(folder):
    with_profile(folder, {"convnext_large@2048": figure(0.001)}, gpu_gib=80, host_gib=500)
    edit_profile(folder, name="2 x NVIDIA H100, 64 cores")
    folder.family(encoder="convnext_large", resolution=2048, checkpoints="f{fold}.pt", folds=9)
    status, shown = planned(folder)
    assert shown["minutes"]["total"] < 60 and shown["headroom"] < 0
    assert status == 1
    assert "over Kaggle's limit" in folder.build().stderr


def test_the_profile_declares_the_machine_that_the_kernel_asks_for(folder):
    accelerator = {"name": "one P100", "machine_shape": "NvidiaTeslaP100", "card": "Tesla P100", "gpus": 1}
    edit_profile(with_profile(folder), accelerator=accelerator)
    assert "`lanes: 1`" in folder.problem().message
    edit_profile(folder, lanes=1)
    assert folder.plan().accelerator.devices == ("cuda:0",)
    assert folder.build().exit_code == 0
    metadata = json.loads((folder.output / "my-spec/kernel-metadata.json").read_text())
    assert metadata["machine_shape"] == "NvidiaTeslaP100"


def test_published_figures_are_not_called_measured(folder):
    folder.family(encoder="coatnet_rmlp_2_rw_384", resolution=384, checkpoints="f{fold}.pt", folds=9)
    _, shown = planned(folder)
    assert shown["basis"]["measured"] == 0 and shown["basis"]["published"] > 0.8
    assert not any(line["measured"] for line in shown["lines"])
    text = command("plan", folder.spec()).stdout
    assert "% on timings that others published" in text and "your own calibration" not in text


SOURCE = "def build(*_):\n    return 1\n"


@pytest.mark.parametrize(
    ("file", "source", "keys", "is_same"),
    [
        ("a/net.py", SOURCE + "# a comment\n", {}, True),
        ("b/net.py", SOURCE, {}, True),
        ("a/net.py", SOURCE.replace("1", "2"), {}, False),
        ("b/net.py", SOURCE.replace("1", "2"), {}, False),
        ("a/net.py", SOURCE, {"options": {"depth": 2}}, False),
        ("a/net.py", SOURCE, {"resolution": 32}, False),
    ],
)
def test_a_plug_in_keeps_its_timing_only_while_it_does_the_same_work(folder, file, source, keys, is_same):
    def declare(file, source, **keys):
        (folder.path / file).parent.mkdir(exist_ok=True)
        (folder.path / file).write_text(source)
        return folder.family(encoder=None, head=None, model=f"{file}:build", **keys)

    timed = declare("a/net.py", SOURCE).plan().families[0]
    with_profile(folder, {encoder_key(timed): figure(0.1)})
    spec = load_spec(declare(file, source, **keys).spec(NET))
    if is_same:
        assert estimate(spec.plan(), spec.catalog.profile).basis_shares(["gpu"])["measured"] == 1
    else:
        with pytest.raises(InputError, match="cannot price net"):
            estimate(spec.plan(), spec.catalog.profile)


def test_an_edited_recipe_loses_its_timing(folder):
    keys = []
    for source in (SOURCE, SOURCE + "# a comment\n", SOURCE.replace("1", "2")):
        (folder.path / "crop.py").write_text(source)
        folder.catalog(inputs={"own": {"recipe": "crop.py:build", "slices": [9], "size": 64}})
        keys.append(input_key(folder.family(input="own").plan().groups[0].input))
    assert keys[0] == keys[1] != keys[2]


def test_a_timing_of_a_pinned_route_applies_to_that_route_alone(folder):
    with_profile(folder, {"resnet18@64": figure(0.1), "resnet18@64/fp32": figure(0.7, route="fp32")})
    assert cost(folder.family(windows=10)).minutes["gpu"] == pytest.approx(1)
    assert cost(folder.family(windows=10, route="fp32")).minutes["gpu"] == pytest.approx(7)
