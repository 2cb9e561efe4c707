"""Findings and settings that are saved beside the weights are applied, or contradict the catalog."""

import json
import re
from argparse import Namespace

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml

from kneec_runtime.errors import RunError
from tests.models import small
from tests.models.saved_forms import VOLUMES, other, run
from tests.models.small import FINDINGS, family, gap, part

ROLLED = [str(name) for name in np.roll(FINDINGS, 1)]


@pytest.mark.parametrize(
    "beside",
    [
        {"labels": ROLLED, "rare": ROLLED[:3]},
        {"cfg": Namespace(data={"target_cols": tuple(ROLLED)})},
        {"meta": json.dumps({"label2id": {name: ROLLED.index(name) for name in FINDINGS}})},
        {"lab": ROLLED, "hardest_first": sorted(ROLLED)},
        {"cfg": yaml.dump({"lr": 0.1, "targets": ROLLED, "weight": dict.fromkeys(FINDINGS, 1.0)})},
        {"args": repr(Namespace(lr=0.1, targets=ROLLED, rare=ROLLED[:3]))},
        {"columns": ["StudyInstanceUID", *ROLLED, "fold"]},
        {"buffer": "".join(ROLLED).encode()},
        {"classes": {name: number for number, name in enumerate(ROLLED, 1)}},
        {"tasks": [{"name": name} for name in ROLLED], "best": [(name, 0.9) for name in sorted(ROLLED)]},
    ],
)
def test_a_list_of_findings_is_known_by_its_contents(beside, reference, tmp_path):
    state, expected = reference
    assert gap(run({"state_dict": state, **beside}, tmp_path), np.roll(expected, -1)) < 1e-5


@pytest.mark.parametrize("text", [json.dumps(ROLLED), ",".join(ROLLED), json.dumps({"cfg": {"y": ROLLED}})])
def test_safetensors_metadata_may_list_the_findings(text, reference, tmp_path):
    state, expected = reference
    safetensors.torch.save_file(state, tmp_path / "net.safetensors", {"about": text})
    found = small.predict(family(parts=[part("net.safetensors")]), tmp_path, VOLUMES)
    assert gap(found, np.roll(expected, -1)) < 1e-5


def test_a_list_in_the_wrapper_of_another_set_applies_unless_it_is_ignored(reference, tmp_path):
    state, expected = reference
    content = {"model": {"state_dict": other(state), "labels": ROLLED}, "ema": {"state_dict": state}}
    assert gap(run(content, tmp_path, key="ema"), np.roll(expected, -1)) < 1e-5
    assert gap(run(content, tmp_path, key="ema", ignore=("model.labels",)), expected) < 1e-5


def test_each_member_of_a_file_has_its_own_list(reference, tmp_path):
    state, expected = reference
    content = {
        "a": {"model": other(state), "labels": list(FINDINGS)},
        "b": {"model": state, "labels": ROLLED},
    }
    assert gap(run(content, tmp_path, key="b"), np.roll(expected, -1)) < 1e-5


@pytest.mark.parametrize(
    "beside",
    [
        {"mean": [0.2, 0.3, 0.4], "std": 0.5},
        {
            "cfg": Namespace(img_mean=np.array([0.2, 0.3, 0.4]), img_std=(0.5,) * 3),
            "auc": {"mean": 0.9, "std": 0.1},
        },
        {"aug": {"normalize": {"mean": "51, 76.5, 102", "std": torch.full((3, 1, 1), 127.5)}}},
    ],
)
def test_a_saved_mean_and_std_are_honoured(beside, reference, tmp_path):
    state, usual = reference
    expected = run(state | {"mean": torch.tensor([0.2, 0.3, 0.4]), "std": torch.tensor([0.5])}, tmp_path)
    assert gap(run({"model": state, **beside}, tmp_path), expected) < 1e-5 < 1e-3 < gap(expected, usual)


CONTRADICTIONS = {
    "cfg.img_size": {"cfg": Namespace(img_size=224)},
    "hparams.data.image_size": {"hparams": {"data": {"image_size": [64, 96]}}},
    "input_size": {"input_size": 48},
    "backbone": {"backbone": "convnext_tiny.fb_in22k"},
    "cfg.crop_mm": {"cfg": {"crop_mm": 160}},
    "mean": {"mean": [0.1, 0.2, 0.3]},
    "cfg.mean": {"cfg": {"mean": 0.91, "std": 0.01}},
    "age.mean": {"age": {"mean": 40.0, "std": 12.0}},
    "names": {"labels": list(FINDINGS), "names": ROLLED},
    "targets": {"targets": [*FINDINGS[:-2], "Bruise", "Break"]},
}


@pytest.mark.parametrize("path", CONTRADICTIONS)
def test_a_contradiction_names_the_line_that_settles_it(path, reference, tmp_path):
    state, expected = reference
    content = {"model": state, **CONTRADICTIONS[path]}
    with pytest.raises(RunError, match=re.escape(f"`ignore: [{path}]`")):
        run(content, tmp_path)
    assert gap(run(content, tmp_path, ignore=(path,)), expected) < 1e-5


def test_settings_that_agree_change_nothing(reference, tmp_path):
    state, expected = reference
    config = {"input_size": (3, 64, 64), "data": {"img_size": 48}, "model": "my net", "batch_size": 8}
    config |= {"val": {"image_size": 0, "res": 0.93}}
    pretraining = {"input_size": (3, 160, 160), "mean": (0.5,) * 3, "std": (0.5,) * 3}
    assert gap(run({"model": state, "cfg": config, "pretrained_cfg": pretraining}, tmp_path), expected) < 1e-5
