"""What `kneec lock` counts, and the table that stands in for it before there is a lock."""

import json

import pytest
import torch

from benchmarks import encoder_sizes
from kneec.cost.encoders import has_half_weights
from kneec_runtime.errors import RunError
from kneec_runtime.local.counters import TrafficCounter
from kneec_runtime.local.inspection import inspect_family
from kneec_runtime.models.encoders.architecture import Architecture
from kneec_runtime.models.encoders.stages import OpaqueEncoder, split
from tests.models import small
from tests.models.small import family

TABLE = json.loads((small.ROOT / "compiler/kneec/data/encoders.json").read_text())["encoders"]


def inspected(tested, folder):
    return inspect_family(small.plan(tested), tested, small.paths(small.plan(tested), folder)).compute


def test_the_table_lists_what_its_script_counts():
    wanted = {name: size for size, names in encoder_sizes.ENCODERS.items() for name in names.split()}
    assert {name: row["resolution"] for name, row in TABLE.items()} == wanted


@pytest.mark.parametrize("name", ["test_resnet", "resnet10t", "efficientnet_b0", "maxvit_rmlp_tiny_rw_256"])
def test_the_table_holds_what_a_lock_counts(name, tmp_path):
    row = TABLE[name]
    tested = family(name, resolution=row["resolution"])
    state = small.saved(tested, tmp_path)["model"]
    compute = inspected(tested, tmp_path)
    assert row["saved_values"] == sum(t.numel() for key, t in state.items() if key.startswith("backbone."))
    assert row["gmac"] == pytest.approx(sum(compute.stage_gmac), abs=1e-3)
    assert row["traffic_values"] == pytest.approx(sum(compute.stage_traffic), rel=0.02)
    assert row["parameters"] == sum(compute.stage_parameters)
    assert row["activation_values"] == pytest.approx(compute.activation_values, rel=0.1)


def test_the_cost_model_knows_which_listed_encoders_keep_fp32_weights():
    for name, row in TABLE.items():
        if name.split("_")[1:2] not in (["base"], ["large"]):  # slow to build, and laid out as the small ones
            architecture = Architecture(name, row["resolution"], "pooled")
            whole = isinstance(split(architecture, architecture.empty())[0], OpaqueEncoder)
            assert has_half_weights(family(name)) != whole, name


@pytest.mark.parametrize("tested", [family(), family("test_byobnet"), family(model=small.plugin())])
def test_the_lock_tells_the_cost_model_which_weights_a_lane_halves(tested, stage_calls, tmp_path):
    small.stand_ins(small.plan(tested), tmp_path)
    small.lane(small.plan(tested), tmp_path, half=True)
    halved = {stage.dtype for stage, _ in stage_calls} == {torch.float16}
    assert has_half_weights(small.changed(tested, compute=inspected(tested, tmp_path))) == halved


def test_a_lock_counts_the_traffic_of_images_but_not_of_weights_or_views():
    rows, weight = torch.ones(10, 4), torch.ones(4, 6)
    with TrafficCounter([rows]) as traffic:
        (rows @ weight.exp()).T.relu_()
    assert traffic.values == (40 + 60) + (60 + 60)


def test_a_transformer_is_counted_as_by_hand(tmp_path):
    tested = family("test_vit")
    small.stand_ins(small.plan(tested), tmp_path)
    tokens, width = 17, 64
    block = tokens * width * width * (3 + 1 + 3 + 3) + 2 * tokens * tokens * width
    by_hand = [16 * 3 * 16 * 16 * width, *[block] * 6, 0]
    assert inspected(tested, tmp_path).stage_gmac == pytest.approx([n / 1e9 for n in by_hand], abs=1e-6)


@pytest.mark.parametrize(("key", "prefix"), [("clsW", r"head\."), ("backbone.bn1.running_var", "")])
def test_a_checkpoint_from_a_diverged_run_is_refused(key, prefix, tmp_path):
    content = small.saved(family(), tmp_path)
    content["model"][key][3] = torch.nan
    torch.save(content, tmp_path / "net.pt")
    with pytest.raises(RunError, match=rf"member net/0: net\.pt has NaN in {prefix}{key}"):
        inspected(family(), tmp_path)
