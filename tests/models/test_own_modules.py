"""The timm encoders inside a user's module get a built-in family's routes, or the module runs untouched."""

from collections import Counter
from itertools import count

import numpy as np
import pytest
import torch

from kneec.cost.charges import family_charges
from kneec.spec.catalog import built_in_profile
from kneec_runtime.errors import PluginError
from kneec_runtime.local.inspection import inspect_family
from kneec_runtime.models.encoders import sharing
from kneec_runtime.models.encoders.encoder import Stage
from kneec_runtime.models.routes import selection
from kneec_runtime.plan import ArraysInput
from kneec_runtime.plan.measurements import StudyCompute
from tests.models import small
from tests.models.own_modules import CALLERS, own_family, untouched
from tests.models.small import changed, gap, part

GPU_LIKE = {"half": True, "fixed_batches": True}
RESNET = "new('test_resnet', num_classes=0)"
VOLUMES = small.volumes()


@pytest.fixture(autouse=True)
def batches_of_four(monkeypatch):
    for module in ("plan.routes", "models.encoders.routing"):
        monkeypatch.setattr(f"kneec_runtime.{module}.batch_size", lambda resolution, cuda: 4)


def start(tested, folder, **settings):
    plan = small.plan(tested)
    small.stand_ins(plan, folder)
    return plan, small.lane(plan, folder, **settings)


def assert_right(plan, lane, folder, volumes=VOLUMES, tolerance=2e-5):
    found = lane.predict(volumes).probabilities
    for name, expected in untouched(plan, folder, volumes).items():
        assert gap(found[name], expected) < tolerance


@pytest.mark.parametrize("name", CALLERS)
def test_every_way_of_calling_an_encoder_is_accelerated(name, stage_calls, tmp_path):
    plan, lane = start(CALLERS[name], tmp_path)
    assert_right(plan, lane, tmp_path)
    assert lane.routes["net/0"].route == "eager", lane.routes
    lane = small.lane(plan, tmp_path, **GPU_LIKE)
    stage_calls.clear()
    assert_right(plan, lane, tmp_path, tolerance=1e-2)
    record = lane.routes["net/0"]
    assert record.reason.count(" is eager") == record.reason.count(" at ") > 0, record
    assert "fp32" not in record.reason and {len(values) for _, values in stage_calls} == {4}


def test_the_outputs_have_the_dtype_that_the_untouched_encoder_gives(tmp_path):
    definitions = """
def checked(net, x):
    found, plain = net.forward_features(x), timm.models.ConvNeXt.forward_features(net, x)
    assert (found.dtype, found.stride()) == (plain.dtype, plain.stride())
    return found
"""
    plan, lane = start(
        own_family("new('test_convnext')", "checked(net, x)", definitions=definitions), tmp_path, **GPU_LIKE
    )
    assert_right(plan, lane, tmp_path, small.volumes(), tolerance=1e-2)
    assert lane.routes["net/0"].route == "eager"


SHIFT = """
class Shift(nn.Module):
    def forward(self, maps):
        return maps + 0.02 * maps.roll(1, 0)
"""
SPY = """
class Spy(nn.Module):
    def forward(self, maps):
        self.seen = maps.mean(0, keepdim=True)
        return maps
"""
INNER = "self.parts.inner[0]"
UNSUITABLE = {
    "has hooks": {"setup": f"{INNER}.layer1.register_forward_hook(lambda _, __, out: out * 1.01)"},
    "is in training mode": {"call": "net.train()(x)"},
    "mixes the images of a batch": {"definitions": SHIFT, "setup": f"{INNER}.maxpool = Shift()"},
    "has a layer whose `forward` was replaced": {"setup": f"{INNER}.act1.forward = torch.tanh"},
    "faster encoders changed its output": {
        "definitions": SPY,
        "setup": f"{INNER}.maxpool = Spy()",
        "call": "[net(x), net.maxpool.seen.expand(len(x), -1, -1, -1)]",
    },
}


@pytest.mark.parametrize("reason", UNSUITABLE)
def test_a_module_that_would_change_runs_untouched_and_says_why(reason, stage_calls, tmp_path):
    plan, lane = start(own_family(RESNET, **UNSUITABLE[reason]), tmp_path)
    assert_right(plan, lane, tmp_path)
    stage_calls.clear()
    assert_right(plan, lane, tmp_path, small.volumes(1))
    record = lane.routes["net/0"]
    assert record.route == "fp32" and "runs untouched" in record.reason and reason in record.reason
    assert not stage_calls


@pytest.mark.parametrize("route", ["autocast", "fp32"])
def test_pinning_a_plain_route_leaves_the_module_untouched(route, stage_calls, tmp_path):
    plan, lane = start(own_family(RESNET, route=route), tmp_path, **GPU_LIKE)
    assert_right(plan, lane, tmp_path, tolerance=1e-6 if route == "fp32" else 1e-2)
    assert lane.routes["net/0"].route == route and not stage_calls


def test_random_augmentation_does_not_fail_the_proof(tmp_path):
    _, lane = start(own_family(RESNET, "net(x + torch.randn_like(x))"), tmp_path)
    lane.predict(VOLUMES)
    assert lane.routes["net/0"].route == "eager"


SWALLOWING = """
def safely(net, x):
    try:
        return net(x)
    except Exception:
        return torch.zeros(len(x), 24)
"""


@pytest.mark.parametrize("in_the_proof", [True, False])
def test_running_out_of_memory_halves_the_batches_even_if_the_user_catches_it(
    in_the_proof, monkeypatch, tmp_path
):
    plan, lane = start(own_family(RESNET, "safely(net, x)", definitions=SWALLOWING), tmp_path, **GPU_LIKE)
    if not in_the_proof:
        lane.predict(VOLUMES)
    run = Stage.run

    def limited(stage, values, **options):
        if len(values) > 2:
            raise torch.OutOfMemoryError
        return run(stage, values, **options)

    monkeypatch.setattr(Stage, "run", limited)
    assert_right(plan, lane, tmp_path, tolerance=1e-2)
    assert (lane.out_of_memory, lane.routes["net/0"].route, lane.routes["net/0"].batch_size) == (
        1,
        "eager",
        2,
    )


@pytest.mark.parametrize(("every", "redone", "route"), [(1000, 1, "eager"), (1, 4, "fp32")])
def test_batches_that_overflow_are_redone_in_fp32(every, redone, route, monkeypatch, tmp_path):
    plan, lane = start(own_family(RESNET), tmp_path, **GPU_LIKE)
    lane.predict(VOLUMES)
    run, calls = Stage.run, count()

    def overflowing(stage, values, **options):
        result = run(stage, values, **options)
        return result * torch.inf if result.dtype == torch.float16 and next(calls) % every == 0 else result

    monkeypatch.setattr(Stage, "run", overflowing)
    for _ in range(3):
        assert_right(plan, lane, tmp_path, tolerance=1e-2)
    assert (lane.fp32_batches, lane.routes["net/0"].route) == (redone, route)


def test_a_head_that_overflows_leaves_autocast_while_its_encoder_stays_in_fp16(tmp_path):
    plan, lane = start(own_family(RESNET, "net(x) * 1e7 / 1e7"), tmp_path, **GPU_LIKE)
    assert_right(plan, lane, tmp_path, tolerance=1e-2)
    record = lane.routes["net/0"]
    assert record.route == "eager" and "own code runs in fp32" in record.reason and not lane.fp32_batches


def images_by_stage(plan, folder, stage_calls):
    lane = small.lane(plan, folder)
    lane.predict(small.volumes(1))
    stage_calls.clear()
    assert_right(plan, lane, folder)
    counts = Counter()
    for stage, values in stage_calls:
        counts[stage] += len(values)
    return list(counts.values())


def frozen_up_to_layer2(folder, *families):
    plan = small.plan(*families)
    first, *others = small.stand_ins(plan, folder).values()
    frozen = tuple(f"parts.inner.0.{name}" for name in ("conv1", "bn1", "layer1", "layer2"))
    source = {key: value for key, value in torch.load(first)["model"].items() if key.startswith(frozen)}
    for path in others:
        torch.save(torch.load(path)["model"] | source, path)
    return plan


def test_frozen_stages_run_once_for_the_members_of_all_families(stage_calls, tmp_path):
    folds = own_family(
        RESNET, "torch.cat([net(each * 1) for each in x.split(4)])", parts=[part("a.pt"), part("b.pt")]
    )
    maps = "torch.cat([net.forward_intermediates(each, [1, 4])[1][0] for each in x.split(4)])"
    plan = frozen_up_to_layer2(tmp_path, folds, own_family(RESNET, maps, name="maps"))
    assert images_by_stage(plan, tmp_path, stage_calls) == [7] * (3 + 3 * 2)


@pytest.mark.parametrize(
    ("other", "images"),
    [
        (own_family(RESNET, "net(x.flip(-1))", name="flipped"), [14] * 3 + [7] * 4),
        (own_family("new('test_resnet', num_classes=0, act_layer='silu')", name="silu"), [7] * 10),
    ],
    ids=["other images", "other layers"],
)
def test_equal_weights_alone_share_no_work(other, images, stage_calls, tmp_path):
    plan = frozen_up_to_layer2(tmp_path, own_family(RESNET), other)
    assert images_by_stage(plan, tmp_path, stage_calls) == images


def test_shared_outputs_are_not_kept_past_the_limit(stage_calls, monkeypatch, tmp_path):
    monkeypatch.setattr(sharing, "KEPT_BYTES_LIMIT", 1)
    plan = frozen_up_to_layer2(tmp_path, own_family(RESNET, parts=[part("a.pt"), part("b.pt")]))
    assert images_by_stage(plan, tmp_path, stage_calls) == [14] * 3 + [7] * 4


def test_a_frozen_encoder_is_shared_with_a_built_in_family(stage_calls, tmp_path):
    plan = small.plan(small.family(name="built_in", encoder_weights=part("frozen.pt")), own_family(RESNET))
    small.stand_ins(plan, tmp_path)
    frozen = torch.load(tmp_path / "frozen.pt")
    own = {
        f"parts.inner.0.{key.removeprefix('backbone.')}": t for key, t in frozen.get("model", frozen).items()
    }
    torch.save(torch.load(tmp_path / "net.pt")["model"] | own, tmp_path / "net.pt")
    lane = small.lane(plan, tmp_path)
    lane.predict(VOLUMES)
    stage_calls.clear()
    found = lane.predict(VOLUMES).probabilities["net/0"]
    assert sum(len(values) for _, values in stage_calls) == 5 * 7
    assert gap(found, untouched(small.plan(plan.families[1]), tmp_path, VOLUMES)["net/0"]) < 2e-5


def bag(length, side=64):
    images = np.random.default_rng(length).random((length, 3, side // 8, side // 8), np.float32)
    return {"bag": {"images": images.repeat(8, axis=2).repeat(8, axis=3) * 4 - 2}}


def arrays_plan(tested, folder, **fields):
    small.stand_ins(small.plan(tested), folder)
    tested = changed(tested, group="bag", resolution=0, windows=0, **fields)
    return small.plan(tested, inputs={"bag": ArraysInput(code=tested.model.code)})


def test_later_studies_may_be_longer_have_other_sizes_and_reach_other_encoders(stage_calls, tmp_path):
    plan = arrays_plan(
        own_family(f"{RESNET}, {RESNET}", "[net(x), *([other(x)] if len(x) == 9 else [])]"), tmp_path
    )
    lane, seen = small.lane(plan, tmp_path, **GPU_LIKE), []
    for study in (bag(1), bag(8), bag(5), bag(6, side=32), bag(9), bag(9)):
        stage_calls.clear()
        assert_right(plan, lane, tmp_path, study, tolerance=1e-2)
        seen.append([len(values) for _, values in stage_calls if values.shape[1] == 3])
    assert (seen[2], seen[3], seen[5]) == ([4, 4], [4, 2], [4, 4, 4, 3, 3, 3])


def test_a_study_that_the_module_cannot_take_does_not_cost_the_route(tmp_path):
    plan = arrays_plan(own_family(RESNET, "net(x) + 0 * x[2, 0, 0, 0]"), tmp_path)
    lane = small.lane(plan, tmp_path)
    for _ in range(2):
        with pytest.raises(PluginError, match="IndexError"):
            lane.predict(bag(2))
        assert_right(plan, lane, tmp_path, bag(5))
        assert lane.routes["net/0"].route == "eager"


@pytest.mark.parametrize("length", [4, 40])
def test_the_plan_and_not_the_first_study_says_how_much_work_is_ahead(length, monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(selection, "best_seconds", lambda _, images, __: len(images))
    monkeypatch.setattr(selection, "is_worth_compiling", asked.append)
    measured = StudyCompute(gmac=1, traffic_values=1, peak_values=1, parameters=1, images=20, resolution=64)
    plan = arrays_plan(own_family(RESNET), tmp_path, measured=measured)
    small.Lane(plan, small.paths(plan, tmp_path), small.device(**GPU_LIKE), studies=100).predict(bag(length))
    assert asked == [20 * 100]


def locked(plan, folder):
    (tested,) = plan.families
    found = inspect_family(plan, tested, small.paths(plan, folder))
    members = tuple(changed(member, stages=found.stages[member.name]) for member in tested.members)
    return changed(tested, compute=found.compute, members=members)


def charged(tested, amount):
    profile = built_in_profile()
    charges = family_charges(tested, small.plan(tested).group_of(tested), profile)
    return sum(getattr(charge, amount) for charge in charges.values())


def test_the_lock_and_the_price_know_of_shared_stages_and_the_fp16_copy(tmp_path):
    folds = own_family(RESNET, parts=[part("a.pt"), part("b.pt")])
    tested = locked(frozen_up_to_layer2(tmp_path, folds), tmp_path)
    assert [one == other for one, other in zip(*(m.stages for m in tested.members), strict=True)] == [
        True
    ] * 3 + [False] * 3
    work, plain = tested.found_encoders, changed(tested, route="autocast")
    assert sum(work.stage_shares) == pytest.approx(1, abs=0.01)
    assert charged(tested, "images") == pytest.approx(
        charged(plain, "images") * (1 - sum(work.stage_shares[:3]) / 2)
    )
    copies = sum(work.stage_parameters) + sum(work.stage_parameters[3:])
    assert charged(tested, "weight_bytes") - charged(plain, "weight_bytes") == 2 * copies


def test_the_lock_shares_nothing_that_follows_a_folds_own_layer(tmp_path):
    folds = own_family(RESNET, "net(x + self.out.bias[0])", parts=[part("a.pt"), part("b.pt")])
    one, other = (m.stages for m in locked(frozen_up_to_layer2(tmp_path, folds), tmp_path).members)
    assert len(one) == 6 and not set(one) & set(other)


def test_the_lock_lists_no_encoder_that_a_lane_would_leave_untouched(tmp_path):
    plan = small.plan(own_family(RESNET, **UNSUITABLE["has hooks"]))
    small.stand_ins(plan, tmp_path)
    tested = locked(plan, tmp_path)
    assert tested.found_encoders is None and len(tested.members[0].stages) == 1


def test_a_study_too_large_for_memory_fails_alone_and_the_batches_stay(tmp_path):
    definitions = "def fits(x):\n    if len(x) > 8:\n        raise torch.OutOfMemoryError\n    return x"
    plan = arrays_plan(own_family(RESNET, "net(fits(x))", definitions=definitions), tmp_path)
    lane = small.lane(plan, tmp_path)
    lane.predict(bag(8))
    with pytest.raises(PluginError, match="out of memory"):
        lane.predict(bag(9))
    assert_right(plan, lane, tmp_path, bag(7))
    assert (lane.routes["net/0"].route, lane.routes["net/0"].batch_size) == ("eager", 4)
