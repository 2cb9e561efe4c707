"""A lane's CUDA routes, traced on fake CUDA tensors, so that a stray CPU tensor or a wrong dtype fails."""

from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import encoder_bytes
from benchmarks.pretend_t4 import CARD, compiled_bytes, on_card, pretend_t4
from kneec_runtime.models import accelerated, members, runner
from kneec_runtime.models import lane as lanes
from kneec_runtime.models.device import Device
from kneec_runtime.models.encoders import stage_cache
from kneec_runtime.models.encoders.encoder import Stage
from kneec_runtime.models.images import default_normalisation
from kneec_runtime.models.loading import LoadedMember
from kneec_runtime.models.network import Network, build_model
from kneec_runtime.models.rewrites import position_bias
from kneec_runtime.models.routes.agreement import AgreementProbe
from kneec_runtime.models.study import StudyTensors
from tests.models import small
from tests.models.own_modules import CALLERS

_PRODUCTS = {"convolution", "mm", "addmm", "bmm", "baddbmm", "baddbmm_"}


class Products(TorchDispatchMode):
    """Notes the dtype of every product. Fake tensors compare devices, but not always dtypes."""

    def __init__(self):
        super().__init__()
        self.dtypes = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__ in _PRODUCTS:
            kinds = {(value.dtype, value.device) for value in args if isinstance(value, torch.Tensor)}
            assert len(kinds) == 1, f"{func} was given {kinds}"
            self.dtypes.append(args[0].dtype)
        return func(*args, **(kwargs or {}))


def shapes(output):
    return [leaf.shape for leaf in tree_leaves(output)]


@pytest.fixture(autouse=True)
def without_values(monkeypatch):
    """Replaces only the steps that read a value back or ask the driver. Every member overflows once."""
    monkeypatch.setattr(
        AgreementProbe, "error", lambda probe, found: float(shapes(found) != shapes(probe.expected))
    )
    monkeypatch.setattr(
        runner, "_are_finite", lambda totals: [[False] + [True] * (len(own) - 1) for own in totals]
    )
    for module in (runner, accelerated):
        monkeypatch.setattr(module, "is_finite", lambda output: True)
    monkeypatch.setattr(
        accelerated, "outputs_agree", lambda found, expected, _: found.shape == expected.shape
    )
    monkeypatch.setattr(stage_cache, "identity", lambda stage: str(id(stage)))
    monkeypatch.setattr(torch.random, "fork_rng", nullcontext)
    monkeypatch.setattr(
        members, "needs_encoding", lambda _, mask: Mock(numpy=lambda: np.ones(mask.shape, bool))
    )
    monkeypatch.setattr(Device, "upload", lambda _, array: torch.empty_like(torch.tensor(array), device=CARD))
    monkeypatch.setattr(torch.cuda, "synchronize", Mock())
    yield
    torch.compiler.reset()


def trace(tested, monkeypatch):
    """Loads the family on the card and runs one study. Returns the logits and the dtypes of the products."""
    plan = small.plan(tested)
    built_in, member = tested.model.kind == "builtin", tested.members[0]
    network = (Network(plan, tested, empty=True) if built_in else build_model(plan, tested)).eval()
    with pretend_t4(), torch.no_grad():
        hashes = dict.fromkeys(tested.parts(member), "any")
        normalisation = default_normalisation(tested.model.feed)
        loaded = LoadedMember(tested, member, on_card(network), normalisation, list(range(12)), hashes)
        monkeypatch.setattr(lanes, "load_members", lambda *_, **__: [loaded])
        lane = lanes.Lane(plan, {}, Device(CARD, "Tesla T4", half=True, fixed_batches=True))
        held = list(lane._members.values())
        settings = small.INPUTS[tested.group]
        study = StudyTensors(settings, small.volume(settings, absent=(1,)), lane._device)
        held[0].prepare(study, runner.SharedWork())
        with Products() as products:
            output = runner.StudyRunner(held, lane._device, Mock()).run(held, study)[member.name]
        assert lane.routes[member.name].route == tested.route, lane.routes
        return lanes.pool(tested, output.value), products.dtypes


@pytest.mark.parametrize("route", ["eager", "autocast", "fp32"])
@pytest.mark.parametrize("name", small.HALF_FAMILIES)
def test_a_study_stays_on_the_card_in_the_routes_precision(name, route, monkeypatch):
    logits, dtypes = trace(small.changed(small.HALF_FAMILIES[name], route=route), monkeypatch)
    assert (logits.device, logits.dtype, logits.shape) == (CARD, torch.float32, (12,))
    assert dtypes[0] == (torch.float32 if route == "fp32" else torch.float16)
    assert torch.bfloat16 not in dtypes


@pytest.mark.parametrize(
    "name", [name for name in CALLERS if "chunks" not in name and "subclass" not in name]
)
def test_a_users_module_stays_on_the_card_with_its_encoders_in_fp16(name, monkeypatch):
    logits, dtypes = trace(small.changed(CALLERS[name], route="eager"), monkeypatch)
    assert (logits.device, logits.dtype, logits.shape) == (CARD, torch.float32, (12,))
    assert dtypes[0] == dtypes[-1] == torch.float16 and torch.bfloat16 not in dtypes
    assert torch.float32 in dtypes  # the batch that overflowed


@pytest.mark.parametrize("spoil", [torch.Tensor.cpu, torch.Tensor.double], ids=["CPU tensor", "wrong dtype"])
def test_the_trace_catches_a_planted_mistake(spoil, monkeypatch):
    get_bias = position_bias.FixedBias.get_bias
    monkeypatch.setattr(position_bias.FixedBias, "get_bias", lambda layer: spoil(get_bias(layer)))
    with pytest.raises(AssertionError, match="eager failed"):
        trace(small.changed(small.HALF_FAMILIES["CoAtNet"], route="eager"), monkeypatch)


@torch.no_grad()
def test_both_counts_of_bytes_are_as_by_hand():
    layers = torch.nn.Sequential(torch.nn.Linear(64, 256, bias=False), torch.nn.SiLU(), torch.nn.Tanh())
    with pretend_t4():
        stage, rows = (
            Stage(on_card(layers), half=True),
            torch.empty(512, 64, dtype=torch.float16, device=CARD),
        )
        with encoder_bytes.OperatorBytes() as eager:
            stage.run(rows, compiled=False)
        compiled = compiled_bytes(stage, rows)
    product, one_pass = 512 * 64 + 64 * 256 + 512 * 256, 2 * 512 * 256
    assert (eager.total, compiled) == (2 * (product + 2 * one_pass), 2 * (product + one_pass))


def test_compiled_coatnet_moves_at_most_half_the_plain_bytes():
    """It also takes every stage through the compiler, for the card and in fp16, up to code generation."""
    moved = encoder_bytes.count("coatnet_rmlp_2_rw_384", 384)
    assert moved["eager"] < 0.72 * moved["plain"]
    assert moved[encoder_bytes.FUSED] <= 0.5 * moved["plain"]
