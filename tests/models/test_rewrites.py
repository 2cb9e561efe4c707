"""A rewritten encoder computes what timm's does, and a lane does without one that does not."""

import copy
import random

import pytest
import torch
from timm.layers import create_conv2d
from timm.models.maxxvit import MaxxVitConvCfg, MbConvBlock
from torch import nn

from kneec_runtime.local.random_weights import random_model
from kneec_runtime.models import rewrites
from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.images import seeded_windows
from tests.models import small
from tests.models.small import family, gap

ENCODERS = {
    "test_resnet": 64,
    "test_efficientnet": 64,
    "test_efficientnet_gn": 64,
    "tf_efficientnetv2_b0": 66,
    "test_convnext": 64,
    "convnextv2_atto": 64,
    "test_vit": 64,
    "test_vit3": 64,
    "coatnet_rmlp_nano_rw_224": 160,
    "coatnet_pico_rw_224": 64,
    "coatnet_nano_cc_224": 64,
    "maxvit_rmlp_pico_rw_256": 64,
    "test_byobnet": 64,
    "test_nfnet": 64,
    "regnety_002": 64,
    "mobilenetv3_small_050": 64,
    "mobilevit_xxs": 64,
    "swin_tiny_patch4_window7_224": 64,
}


def rewritten(network):
    return Encoder(tuple(Stage(stage, half=False) for stage in network.stages()))


def network_of(name, resolution=64):
    tested = family(name, resolution=resolution)
    return random_model(small.plan(tested), tested, seed=0).requires_grad_(False)


def error(found, expected):
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize(("name", "resolution"), ENCODERS.items())
def test_rewrites_keep_the_features_and_write_into_nothing_that_is_shared(name, resolution):
    network = network_of(name, resolution)
    values = seeded_windows(2, resolution) / 64 - 2
    # Built in the usual way, so that buffers which no checkpoint holds are compared too.
    plain = network.architecture.create().eval().requires_grad_(False)
    plain.load_state_dict(network.backbone.state_dict())
    expected = plain(values)
    assert expected.shape == (2, network.shape.width) and error(*expected) > 1e-2
    weights = network.backbone.state_dict()
    before = copy.deepcopy(weights)
    values = values.contiguous(memory_format=torch.channels_last)
    for stage in rewritten(network).stages:
        given, kept = values, values.clone()
        values = stage.run(given, compiled=False)
        assert not stage.fusable or error(stage.fusable.run(given, compiled=False), values) < 2e-5
        assert given.equal(kept)
    assert error(values, expected) < 2e-5
    assert all(weights[key].equal(before[key]) for key in before)


@pytest.mark.parametrize("stride_mode", ["dw", "pool", "1x1"])
@pytest.mark.parametrize("pre_norm_act", [False, True])
@pytest.mark.parametrize("attn_early", [False, True])
@torch.no_grad()
def test_every_variant_of_the_mbconv_block(stride_mode, pre_norm_act, attn_early):
    torch.manual_seed(0)
    settings = MaxxVitConvCfg(stride_mode=stride_mode, pre_norm_act=pre_norm_act, attn_early=attn_early)
    settings.norm_layer, settings.norm_eps = "batchnorm2d", 1e-3
    blocks = nn.Sequential(MbConvBlock(8, 16, 2, cfg=settings), MbConvBlock(16, 16, cfg=settings)).eval()
    for name, tensor in blocks.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.2 if name.endswith("var") else -1, 1)
    maps = [torch.randn(2, 8, side, side) for side in (6, 20)]
    expected = [blocks(each) for each in maps]
    blocks = rewrites.optimise(blocks)
    assert all(error(blocks(each), wanted) < 1e-5 for each, wanted in zip(maps, expected, strict=True))


@pytest.mark.parametrize(
    ("name", "gone"),
    [
        ("test_resnet", {"BatchNorm2d"}),
        ("test_efficientnet", {"BatchNormAct2d"}),
        ("test_vit3", {"LayerScale"}),
        ("coatnet_rmlp_nano_rw_224", {"Attention2d", "RelPosMlp", "MbConvBlock"}),
    ],
)
def test_the_rewrites_still_find_their_layers_in_this_timm(name, gone):
    def kinds(*modules):
        return {type(layer).__name__ for module in modules for layer in module.modules()}

    network = network_of(name)
    assert gone <= kinds(network.backbone)
    assert not gone & kinds(*(stage.module for stage in rewritten(network).stages))


@pytest.mark.parametrize(("half", "route"), [(False, "fp32"), (True, "autocast")])
def test_a_wrong_rewrite_costs_the_route_and_not_the_run(half, route, monkeypatch, tmp_path):
    def drop_norms(module):
        return nn.Identity() if type(module) is nn.BatchNorm2d else module

    small.stand_ins(small.plan(family()), tmp_path)
    monkeypatch.setattr(rewrites, "REWRITES", (drop_norms,))
    lane, volumes = small.lane(small.plan(family()), tmp_path, half=half), small.volumes()
    assert lane.routes["net/0"].route == route and "eager differed from fp32" in lane.routes["net/0"].reason
    assert gap(lane.predict(volumes).probabilities["net/0"], small.oracle(family(), tmp_path, volumes)) < 5e-3


@torch.no_grad()
def test_shifted_sums_equal_any_depthwise_convolution_that_they_replace():
    rng = random.Random(0)
    torch.manual_seed(0)
    for _ in range(40):
        settings = {
            "stride": rng.randint(1, 3),
            "padding": rng.choice([0, 1, "same"]),
            "bias": rng.random() < 0.5,
        }
        conv = create_conv2d(6, 6, 3, depthwise=True, **settings)
        maps = torch.randn(2, 6, rng.randint(3, 12), rng.randint(3, 12))
        assert error(rewrites.fusable(conv)(maps), conv(maps)) < 1e-6, settings


@pytest.mark.parametrize(
    "settings",
    [{"groups": 2}, {"dilation": 2}, {"padding": "same"}, {"stride": (1, 2)}, {"padding_mode": "reflect"}],
)
def test_other_convolutions_have_no_fusable_form(settings):
    assert rewrites.fusable(nn.Conv2d(4, 4, 3, **{"groups": 4} | settings)) is None
