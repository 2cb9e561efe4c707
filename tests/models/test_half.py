"""The route that a GPU takes, in fp16 with fixed batches, run on the CPU."""

from itertools import count

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kneec_runtime.errors import RunError
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.models.encoders.encoder import Stage
from tests.models import small
from tests.models.small import family, gap

GPU_LIKE = {"half": True, "fixed_batches": True}
TOLERANCE = 5e-3
VOLUMES = small.volumes()


@pytest.fixture(autouse=True)
def batches_of_four(monkeypatch):
    monkeypatch.setattr("kneec_runtime.plan.routes.batch_size", lambda resolution, cuda: 4)


class ResultTypes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.seen.add(getattr(result, "dtype", None))
        return result


@pytest.mark.parametrize("name", small.HALF_FAMILIES)
def test_fp16_stays_near_the_oracle_and_never_uses_bf16(name, tmp_path):
    tested, volumes = small.HALF_FAMILIES[name], small.volumes(absent=(1,))
    small.stand_ins(small.plan(tested), tmp_path)
    lane = small.lane(small.plan(tested), tmp_path, **GPU_LIKE)
    with ResultTypes() as types:
        found = lane.predict(volumes).probabilities["net/0"]
    assert torch.float16 in types.seen and torch.bfloat16 not in types.seen
    assert found.dtype == np.float32 and lane.fp32_batches == 0
    assert gap(found, small.oracle(tested, tmp_path, volumes)) < TOLERANCE


def test_each_stage_sees_one_shape_from_start_up_on(stage_calls, tmp_path):
    plan = small.plan(family(), family("test_vit", "slot_attention", name="slot"))
    small.stand_ins(plan, tmp_path)
    lane = small.lane(plan, tmp_path, **GPU_LIKE)
    for absent in [(), (0,), (1, 2, 3), range(6)]:
        lane.predict(small.volumes(absent=absent))
    stages = {stage for stage, _ in stage_calls}
    assert len({(stage, values.shape, values.stride()) for stage, values in stage_calls}) == len(stages) > 10


def with_stem_scaled(factor, folder):
    """A ReLU network whose first activations are `factor` times as large, and whose answer is the same."""
    content = small.saved(family(), folder)
    state = content["model"]
    state["backbone.conv1.1.weight"] *= factor
    state["backbone.conv1.1.bias"] *= factor
    state["backbone.conv1.3.weight"] /= factor
    torch.save(content, folder / "net.pt")
    return small.lane(small.plan(family()), folder, **GPU_LIKE)


def test_only_the_batches_that_overflow_are_redone_in_fp32(monkeypatch, tmp_path):
    small.stand_ins(small.plan(family()), tmp_path)
    lane, run, calls = small.lane(small.plan(family()), tmp_path, **GPU_LIKE), Stage.run, count()

    def overflowing_once(stage, values, **options):
        return run(stage, values, **options) * (torch.inf if next(calls) == 0 else 1)

    monkeypatch.setattr(Stage, "run", overflowing_once)
    for _ in range(2):
        found = lane.predict(VOLUMES).probabilities["net/0"]
        assert (lane.fp32_batches, lane.routes["net/0"].route) == (1, "eager")
        assert gap(found, small.oracle(family(), tmp_path, VOLUMES)) < TOLERANCE


def test_only_the_fold_that_overflows_at_start_up_leaves_fp16(tmp_path):
    with_stem_scaled(2**15, tmp_path)
    tested = family(parts=[small.part("sound.pt"), small.part("net.pt")])
    write_stand_ins(small.plan(tested), {small.part("sound.pt"): tmp_path / "sound.pt"})
    lane = small.lane(small.plan(tested), tmp_path, **GPU_LIKE)
    found = lane.predict(VOLUMES).probabilities["net/1"]
    assert [record.route for record in lane.routes.values()] == ["eager", "fp32"] and lane.fp32_batches == 0
    assert gap(found, small.oracle(tested, tmp_path, VOLUMES, 1)) < 1e-5


def test_a_stage_whose_weights_do_not_fit_in_fp16_stays_in_fp32(tmp_path):
    lane = with_stem_scaled(2**24, tmp_path)
    found = lane.predict(VOLUMES).probabilities["net/0"]
    assert gap(found, small.oracle(family(), tmp_path, VOLUMES)) < TOLERANCE and lane.fp32_batches == 0


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("factor", [1e3, 1e4])
@torch.no_grad()
def test_weights_that_underflow_fp16_are_restored_for_fp32(factor, fused):
    """Two layers enlarge the maps far past fp16's range, and the last one's tiny weights bring them back."""
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(4, 4, 3, groups=groups, bias=False) for groups in (1, 1, 4)]
    for layer, scale in zip(layers, (factor, factor, factor**-2), strict=True):
        layer.weight *= scale
    plain, maps = torch.nn.Sequential(*layers).eval(), torch.randn(2, 4, 9, 9)
    stage = Stage(plain, half=True)
    stage = stage.fusable if fused else stage
    assert stage.dtype == torch.float16 and not stage.run(maps, compiled=False).isfinite().all()
    found, expected = stage.to_fp32().run(maps, compiled=False), plain(maps)
    assert (found - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("key", ["backbone.bn1.bias", "clsb"])
def test_a_result_that_is_infinite_even_in_fp32_is_not_passed_off_as_a_probability(key, tmp_path):
    content = small.saved(family(), tmp_path)
    content["model"][key][0] = torch.inf
    torch.save(content, tmp_path / "net.pt")
    assert np.isnan(small.predict(family(), tmp_path, VOLUMES, **GPU_LIKE)[0])


def limit_memory(monkeypatch, images, error):
    run = Stage.run

    def limited(stage, values, **options):
        if len(values) > images:
            raise error
        return run(stage, values, **options)

    monkeypatch.setattr(Stage, "run", limited)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory."),
        RuntimeError("FIND was unable to find an engine to execute this computation"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
    ids=["torch", "cuDNN", "cuBLAS"],
)
@pytest.mark.parametrize("at_start", [True, False])
def test_running_out_of_memory_gives_smaller_batches_of_the_same_windows(
    error, at_start, monkeypatch, tmp_path
):
    plan = small.plan(family())
    small.stand_ins(plan, tmp_path)
    loaded = None if at_start else small.lane(plan, tmp_path, **GPU_LIKE)
    limit_memory(monkeypatch, 1, error)
    lane = loaded or small.lane(plan, tmp_path, **GPU_LIKE)
    for _ in range(2):
        prediction = lane.predict(VOLUMES)
        assert (lane.out_of_memory, prediction.windows) == (2, {"net/0": 7})
    assert gap(prediction.probabilities["net/0"], small.oracle(family(), tmp_path, VOLUMES)) < TOLERANCE


@pytest.mark.parametrize(
    ("error", "raised", "cause"),
    [
        (torch.OutOfMemoryError(), RunError, "family net is out of memory even with a batch of one image"),
        (RuntimeError("an illegal memory access"), RuntimeError, "illegal"),
    ],
)
def test_what_smaller_batches_cannot_mend_fails(error, raised, cause, monkeypatch, tmp_path):
    small.stand_ins(small.plan(family()), tmp_path)
    limit_memory(monkeypatch, 0, error)
    with pytest.raises(raised, match=cause):
        small.lane(small.plan(family()), tmp_path, **GPU_LIKE)
