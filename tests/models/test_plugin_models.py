"""A user's own model in a lane."""

import pytest
import torch

from benchmarks import plain_models
from examples.plugins import my_net
from kneec_runtime.errors import RunError
from kneec_runtime.local.inspection import inspect_family
from kneec_runtime.models.plugin import Batch, Context
from kneec_runtime.plan import batch_size
from tests.models import small
from tests.models.small import FINDINGS, INPUTS, family, gap, part

TEMPLATE = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.module = torch.nn.Linear(3, 12)

    def forward(self, batch):
        logits = self.module(batch.images.mean((1, 3, 4)))
        {body}

def build(context):
    return Net()
"""


def lane_of(body, folder, **settings):
    """Two members with equal weights."""
    sound, tested = (
        family(model=small.plugin(TEMPLATE.format(body=each)), parts=[part("net.pt")] * 2)
        for each in ("return logits", body)
    )
    small.stand_ins(small.plan(sound), folder)
    return small.lane(small.plan(tested), folder, **settings)


@pytest.mark.parametrize(("half", "tolerance"), [(False, 1e-5), (True, 5e-3)])
@torch.no_grad()
def test_the_example_predicts_what_it_does_when_called_by_hand(half, tolerance, tmp_path):
    tested, settings = family(model=small.plugin(options_json='{"width": 8}')), INPUTS["stack"]
    model = my_net.build(Context(FINDINGS, 64, settings.slices, {"width": 8}, False, lambda f, x: f(x)))
    model.load_state_dict(small.saved(tested, tmp_path)["model"])
    volume = small.volume(settings)
    centres = plain_models.stack_windows(volume.pixels, tested.windows)
    images = plain_models.images(tested, settings, volume.pixels, centres, "cpu")
    tensors = images, torch.ones(7, dtype=bool), torch.tensor(volume.pixels), torch.tensor(volume.present)
    expected = model(Batch(*(tensor[None] for tensor in tensors))).sigmoid()[0].numpy()
    found = small.predict(tested, tmp_path, {"stack": volume}, half=half, fixed_batches=half)
    assert gap(found, expected) < tolerance
    assert gap(small.predict(tested, tmp_path, small.volumes(1)), expected) > 1e-2


def test_a_model_that_writes_into_its_batch_does_not_harm_the_next(tmp_path):
    prediction = lane_of("batch.images.zero_(); return logits", tmp_path).predict(small.volumes())
    assert gap(*prediction.probabilities.values()) == 0


def test_an_overflow_is_redone_in_fp32(tmp_path):
    lane = lane_of("return logits * 1e7 / 1e7", tmp_path, half=True)
    found = lane.predict(small.volumes()).probabilities["net/0"]
    expected = lane_of("return logits", tmp_path).predict(small.volumes()).probabilities["net/0"]
    assert gap(found, expected) < 1e-6 and lane.fp32_batches == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return logits[0]", r"returned \[12\], not logits \[1, 12\]"),
        ("return logits, logits", "returned tuple"),
        ("return 1 / 0", "failed: ZeroDivisionError"),
    ],
)
def test_a_faulty_model_fails_naming_its_member(body, cause, tmp_path):
    with pytest.raises(RunError, match=f"member net/0: its plug-in model {cause}"):
        lane_of(body, tmp_path).predict(small.volumes())


@pytest.mark.parametrize(
    ("source", "cause"),
    [("def build(context): pass", "returned NoneType"), ("def build(): pass", "failed: TypeError")],
)
def test_a_faulty_builder_fails_naming_its_file(source, cause, tmp_path):
    torch.save({}, tmp_path / "net.pt")
    with pytest.raises(RunError, match=rf"family net: plug-in my_net\.py:build {cause}"):
        small.lane(small.plan(family(model=small.plugin(source))), tmp_path)


def test_it_is_loaded_strictly_and_counted(tmp_path):
    tested = family(model=small.plugin())
    plan = small.plan(tested)
    compute = inspect_family(plan, tested, small.stand_ins(plan, tmp_path)).compute
    windows = 16 * 16 * 16 * 75 + 8 * 8 * 16 * 144 + 64 * 12
    notch = 6 * 6 * 16 * 25 + 3 * 3 * 16 * 144 + 64 * 12
    assert compute.stage_gmac == pytest.approx([(windows + notch / 7) / 1e9], abs=1e-6)
    with pytest.raises(RunError, match="of another shape"):
        small.lane(small.plan(family(model=small.plugin(options_json='{"width": 8}'))), tmp_path)


WIDE = """
import torch

class Net(torch.nn.Module):
    def __init__(self, in_batches):
        super().__init__()
        self.in_batches, self.wide = in_batches, torch.nn.Conv2d(3, 120, 1)

    def encode(self, images):
        return self.wide(images).mean((2, 3))[:, :12]

    def forward(self, batch):
        return ({features}).sum(0, keepdim=True)

def build(context):
    return Net(context.in_batches)
"""


@pytest.mark.parametrize(
    ("features", "at_once"),
    [("self.encode(batch.images[0])", 96), ("self.in_batches(self.encode, batch.images[0])", 32)],
)
def test_its_memory_is_counted_whether_or_not_it_works_in_batches(features, at_once, tmp_path):
    tested = family(model=small.plugin(WIDE.format(features=features)), windows=96)
    plan = small.plan(tested)
    compute = inspect_family(plan, tested, small.stand_ins(plan, tmp_path)).compute
    charged = compute.activation_values * batch_size(64, cuda=True)
    assert charged == pytest.approx(at_once * 120 * 64**2, rel=0.15)


def test_a_slot_with_no_images_can_be_put_through_fixed_batches(tmp_path):
    features = "self.in_batches(self.encode, batch.images[batch.mask & batch.present[0, 0]])"
    tested = family(model=small.plugin(WIDE.format(features=features)))
    small.stand_ins(small.plan(tested), tmp_path)
    found = small.predict(tested, tmp_path, small.volumes(absent=(0,)), half=True, fixed_batches=True)
    assert gap(found, 0.5) == 0
