"""What only a GPU can show."""

import gc

import pytest
import torch

from kneec_runtime.models.device import open_device
from kneec_runtime.models.lane import Lane
from tests.models import small
from tests.models.own_modules import CALLERS, untouched
from tests.models.small import family, gap

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
VOLUMES = small.volumes(absent=(1,))


def gpu_lane(tested, folder, studies=0):
    plan = small.plan(tested)
    return Lane(plan, small.stand_ins(plan, folder), open_device("cuda:0", torch.get_num_threads()), studies)


@needs_gpu
@pytest.mark.parametrize("route", ["compiled", "eager", "autocast", "fp32"])
@pytest.mark.parametrize("name", small.HALF_FAMILIES)
def test_every_route_works_and_stays_near_the_oracle(name, route, tmp_path):
    tested = small.changed(small.HALF_FAMILIES[name], route=route)
    lane = gpu_lane(tested, tmp_path)
    prediction = lane.predict(VOLUMES)
    assert gap(prediction.probabilities["net/0"], small.oracle(tested, tmp_path, VOLUMES)) < 5e-3
    assert prediction.seconds["net"] > 0 and lane.fp32_batches == 0
    record = lane.routes["net/0"]
    assert record.route == route and "failed" not in record.reason and record.seconds_per_image > 0, record


@needs_gpu
def test_a_plugin_model_stays_near_its_cpu_result(tmp_path):
    tested = family(model=small.plugin())
    found = gpu_lane(tested, tmp_path).predict(VOLUMES).probabilities["net/0"]
    assert gap(found, small.predict(tested, tmp_path, VOLUMES)) < 5e-3


@needs_gpu
@pytest.mark.parametrize(
    ("name", "route"), [*((name, "eager") for name in CALLERS), ("two encoders at two sizes", "compiled")]
)
def test_the_encoders_in_a_users_module_are_accelerated_and_stay_near_its_cpu_result(name, route, tmp_path):
    tested = small.changed(CALLERS[name], route=route)
    lane = gpu_lane(tested, tmp_path)
    found = lane.predict(VOLUMES).probabilities["net/0"]
    assert lane.routes["net/0"].route == route, lane.routes
    assert gap(found, untouched(small.plan(tested), tmp_path, VOLUMES)["net/0"]) < 1e-2


@needs_gpu
@pytest.mark.parametrize("name", ["CoAtNet", "transformer"])
def test_attention_suits_the_only_fused_kernel_that_a_t4_has(name, tmp_path):
    tested = small.HALF_FAMILIES[name]
    lane = gpu_lane(tested, tmp_path)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        found = lane.predict(VOLUMES).probabilities["net/0"]
    assert gap(found, small.oracle(tested, tmp_path, VOLUMES)) < 5e-3


@needs_gpu
def test_a_real_shortage_of_memory_gives_smaller_batches(tmp_path):
    tested = family("resnet18", resolution=768)
    lane = gpu_lane(tested, tmp_path)
    lane._batching(tested).size = 256  # 4.8 GB for the first layer's output alone
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        found = lane.predict(VOLUMES).probabilities["net/0"]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert lane.out_of_memory > 0 and gap(found, small.oracle(tested, tmp_path, VOLUMES)) < 5e-3


@needs_gpu
def test_a_long_run_times_every_form_and_stays_near_the_oracle(tmp_path):
    tested = small.HALF_FAMILIES["CoAtNet"]
    lane = gpu_lane(tested, tmp_path, studies=1e9)
    found = lane.predict(VOLUMES).probabilities["net/0"]
    for form in ("compiled", "compiled with fused forms", "eager", "autocast", "fp32"):
        assert f"{form} took" in lane.routes["net/0"].reason
    assert gap(found, small.oracle(tested, tmp_path, VOLUMES)) < 5e-3
