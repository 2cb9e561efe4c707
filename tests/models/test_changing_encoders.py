"""Encoders that a proof on the first study alone would not show to be unsafe."""

import numpy as np
import pytest
import torch

from kneec_runtime.models.encoders.stages import identity
from tests.models import small
from tests.models.own_modules import own_family
from tests.models.small import part
from tests.models.test_own_modules import (
    INNER,
    RESNET,
    SHIFT,
    SPY,
    arrays_plan,
    assert_right,
    bag,
    frozen_up_to_layer2,
)

LAYERS = """
class Scale(nn.Module):
    def __init__(self, factor=1.0):
        super().__init__()
        self.factors = dict(default=factor)

    def forward(self, maps):
        return maps * self.factors["default"]

class InPlace(nn.Module):
    def forward(self, maps):
        return maps.mul_(2)

def scaled_by_length(net, x):
    net.maxpool.factors["default"] = 2.0 if len(x) > 5 else 1.0
    return net(x)
"""
BLANK = {"bag": {"images": np.zeros((5, 3, 64, 64), np.float32)}}
CASES = {
    "a setting that depends on the study": (
        bag(5),
        {"setup": f"{INNER}.maxpool = Scale()", "call": "scaled_by_length(net, x)"},
    ),
    "an input that is edited in place": (
        bag(5),
        {"setup": f"{INNER}.conv1 = nn.Sequential(nn.ReLU(True), {INNER}.conv1)", "call": "[net(x), x]"},
    ),
    "mixed images after a blank study": (BLANK, {"setup": f"{INNER}.maxpool = Shift()"}),
    "a value kept for a later branch": (
        bag(5),
        {
            "setup": f"{INNER}.maxpool = Spy()",
            "call": "[net(x), *([net.maxpool.seen.expand(len(x), -1, -1, -1)] if len(x) > 5 else [])]",
        },
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_the_first_study_hides_does_not_change_a_later_one(name, tmp_path):
    first, fields = CASES[name]
    plan = arrays_plan(own_family(RESNET, definitions=LAYERS + SHIFT + SPY, **fields), tmp_path)
    lane = small.lane(plan, tmp_path)
    for study in (first, bag(7)):
        assert_right(plan, lane, tmp_path, study)
    assert "runs untouched" in lane.routes["net/0"].reason


def test_a_stage_that_works_in_place_does_not_spoil_a_shared_output(tmp_path):
    setup = f"{INNER}.layer3 = nn.Sequential(InPlace(), {INNER}.layer3)"
    folds = own_family(RESNET, definitions=LAYERS, setup=setup, parts=[part("a.pt"), part("b.pt")])
    plan = frozen_up_to_layer2(tmp_path, folds)
    assert_right(plan, small.lane(plan, tmp_path), tmp_path)


@pytest.mark.parametrize("difference", ["factors", "function", "buffer"])
def test_equal_weights_with_other_settings_are_other_stages(difference):
    def stage(value):
        layer = torch.nn.Identity()
        if difference == "buffer":
            layer.register_buffer("mean", torch.tensor(value), persistent=False)
        else:
            layer.setting = {"default": [value]} if difference == "factors" else lambda x: x * value
        return identity(layer)

    assert stage(1.0) == stage(1.0) != stage(1.01)
