"""A rewritten encoder computes what timm's does, and a lane refuses one that does not."""

import copy

import pytest
import torch
from timm.models.maxxvit import MaxxVitConvCfg, MbConvBlock
from torch import nn

from kneec_runtime.errors import RunError
from kneec_runtime.local.random_weights import random_model
from kneec_runtime.models import rewrites
from kneec_runtime.models.encoders import encoder
from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.images import seeded_windows
from tests.models import small
from tests.models.small import family, gap, part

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


@pytest.mark.parametrize("half", [False, True])
def test_start_up_catches_a_wrong_rewrite(half, monkeypatch, tmp_path):
    def drop_norms(module):
        return nn.Identity() if type(module) is nn.BatchNorm2d else module

    small.stand_ins(small.plan(family()), tmp_path)
    monkeypatch.setattr(rewrites, "REWRITES", (drop_norms,))
    with pytest.raises(RunError, match=r"member net/0: its optimised encoder in fp\d\d differs"):
        small.lane(small.plan(family()), tmp_path, half=half)


@pytest.fixture
def use_compiler(monkeypatch):
    """Replaces only torch.compile's code generator, which takes minutes."""

    def use(backend):
        original = torch.compile
        monkeypatch.setattr(torch, "compile", lambda *a, **options: original(*a, backend=backend, **options))

    yield use
    encoder._compiled_call.cache_clear()
    torch.compiler.reset()


def test_one_compilation_serves_every_block_fold_and_study(use_compiler, tmp_path):
    graphs = []
    use_compiler(lambda graph, inputs: graphs.append(graph) or graph.forward)
    tested = family("test_vit", parts=[part("a.pt"), part("b.pt")], compiled=True)
    small.stand_ins(small.plan(tested), tmp_path)
    lane = small.lane(small.plan(tested), tmp_path)
    for volumes in (small.volumes(), small.volumes(absent=(1, 2, 3))):
        for index, found in enumerate(lane.predict(volumes).probabilities.values()):
            assert gap(found, small.oracle(tested, tmp_path, volumes, index)) < 1e-5
    assert len(graphs) == 3  # the embedding, a block and the readout


@pytest.mark.parametrize(
    ("backend", "offered"),
    [
        (lambda graph, inputs: graph.forward, True),
        (lambda graph, inputs: 1 / 0, False),
        (lambda graph, inputs: lambda *values: [each * 1.5 for each in graph(*values)], False),
        (lambda graph, inputs: lambda *values: [each * torch.nan for each in graph(*values)], False),
    ],
    ids=["sound", "failing", "wrong", "not finite"],
)
def test_calibration_offers_only_a_compiler_that_agrees(backend, offered, use_compiler, tmp_path):
    use_compiler(backend)
    plan = small.plan(family("test_vit"))
    small.stand_ins(plan, tmp_path)
    assert (small.lane(plan, tmp_path).compile_speedups()["net"] > 0) == offered
