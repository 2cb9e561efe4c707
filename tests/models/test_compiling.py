"""How a lane uses `torch.compile`. Most tests replace only its code generator, which is slow."""

import shutil

import pytest
import torch
from timm.models.maxxvit import MaxxVitConvCfg, MbConvBlock

from kneec_runtime.models.encoders.encoder import Stage
from kneec_runtime.models.routes import compiler, selection
from kneec_runtime.plan import Task
from tests.models import small
from tests.models.own_modules import own_family, untouched
from tests.models.small import changed, family, gap, part

TWO_FOLDS = family("test_vit", parts=[part("a.pt"), part("b.pt")], route="compiled")


@pytest.fixture
def graphs(monkeypatch):
    """Every graph that the compiler is given."""
    seen, original = [], torch.compile

    def backend(graph, _inputs):
        seen.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", lambda call, options, **more: original(call, backend=backend, **more)
    )
    compiler._compiled_call.cache_clear()
    yield seen
    compiler._compiled_call.cache_clear()
    torch.compiler.reset()


def routes(lane):
    return [record.route for record in lane.routes.values()]


def assert_right(lane, tested, folder, volumes):
    found = lane.predict(volumes).probabilities
    for index, member in enumerate(tested.members):
        assert gap(found[member.name], small.oracle(tested, folder, volumes, index)) < 1e-5


def test_one_compilation_serves_every_block_fold_family_and_study(graphs, tmp_path):
    from_profile = changed(TWO_FOLDS, route=None, compiled=True)
    plan = small.plan(from_profile, family("test_vit", name="more", view="reversed", route="compiled"))
    small.stand_ins(plan, tmp_path)
    lane = small.lane(plan, tmp_path)
    for volumes in (small.volumes(), small.volumes(absent=(1, 2, 3))):
        assert_right(lane, from_profile, tmp_path, volumes)
    assert routes(lane) == ["compiled"] * 3
    assert len(graphs) == 3  # the embedding, a block and the readout


@pytest.mark.parametrize(
    ("encoder", "stages"), [("'test_vit', img_size=64", 3), ("'test_byobnet'", 1)], ids=["in stages", "whole"]
)
def test_one_compilation_serves_every_fold_and_study_of_a_users_module(encoder, stages, graphs, tmp_path):
    call = "torch.inference_mode()(lambda: net.forward_features(x * 1))()"
    tested = own_family(f"new({encoder})", call, parts=[part("a.pt"), part("b.pt")], route="compiled")
    plan = small.plan(tested)
    lane = small.Lane(plan, small.stand_ins(plan, tmp_path), small.device())
    for volumes in (small.volumes(), small.volumes(1)):
        found = lane.predict(volumes).probabilities
        assert all(gap(found[name], each) < 1e-5 for name, each in untouched(plan, tmp_path, volumes).items())
    assert routes(lane) == ["compiled"] * 2, lane.routes
    assert stages <= len(graphs) <= stages + (stages == 1)  # a whole encoder also has a fused form


def test_the_folds_of_a_coatnet_share_their_fp16_graphs_and_keep_them_on_every_study(graphs, tmp_path):
    coatnet = small.HALF_FAMILIES["CoAtNet"]
    plan = small.plan(changed(coatnet, members=TWO_FOLDS.members, route="compiled"))
    small.stand_ins(plan, tmp_path)
    lane = small.lane(plan, tmp_path, half=True, fixed_batches=True)
    for absent in ((), (1, 2, 3)):
        lane.predict(small.volumes(absent=absent))
    assert routes(lane) == ["compiled"] * 2, lane.routes
    assert len(graphs) <= 8  # six stages, of which two also have a fused form


def test_nothing_is_compiled_after_start_up(graphs, tmp_path):
    small.stand_ins(small.plan(TWO_FOLDS), tmp_path)
    lane = small.lane(small.plan(TWO_FOLDS), tmp_path)
    lane._batching(TWO_FOLDS).size = 2
    assert_right(lane, TWO_FOLDS, tmp_path, small.volumes())
    assert (routes(lane), len(graphs)) == (["eager"] * 2, 3)


@pytest.mark.parametrize(("task", "route"), [("calibrate", "compiled"), ("submit", "eager")])
def test_a_cpu_tries_the_compiler_only_to_calibrate(task, route, graphs, monkeypatch, tmp_path):
    monkeypatch.setattr(selection, "best_seconds", lambda encoder, *_: 1 if encoder.compiled else 2)
    plan = changed(small.plan(family("test_vit")), task=Task(kind=task))
    lane = small.Lane(plan, small.stand_ins(plan, tmp_path), small.device(), studies=1e6)
    assert (routes(lane), bool(graphs)) == ([route], route == "compiled")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@torch.no_grad()
def test_the_fused_form_really_compiles_to_the_same_features():
    torch.manual_seed(0)
    settings = MaxxVitConvCfg(pre_norm_act=True, act_layer="silu")
    block, maps = MbConvBlock(16, 16, cfg=settings).eval(), torch.randn(2, 16, 8, 8)
    expected = block(maps)
    with compiler.TorchCompiler().trial("block"):
        found = Stage(block, half=False).fusable.run(maps, compiled=True)
    torch.compiler.reset()
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def test_a_failure_of_the_backend_is_reported_by_its_cause():
    def backend(_graph, _inputs):
        raise OSError("no C compiler was found")

    with pytest.raises(Exception, match="backend") as failure:
        torch.compile(lambda values: values + 1, backend=backend)(torch.ones(1))
    assert compiler.first_line(failure.value) == "no C compiler was found"
