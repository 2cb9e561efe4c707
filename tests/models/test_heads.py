"""Every head, view and pooling rule against the plain oracle."""

import numpy as np
import pytest
import torch

from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.heads import HeadShape, build_head
from kneec_runtime.plan import BuiltinModel, head_feeds
from tests.models import small
from tests.models.small import changed, family, gap

TOLERANCE = 1e-3
POOLING = ("max", "top2", "mean") * 4
FOCAL = {"features": "cls_mean_focal", "slot_prior": True}
FAMILIES = {
    "window": family(),
    "window on a transformer": family("test_vit"),
    "window, denser than the stack": family(windows=20),
    "window, reversed": family(view="reversed"),
    "window, mirrored": family(view="mirrored", windows=13),
    "gated": family(head="gated_attention"),
    "window-bag": family(group="slots", windows=2),
    "window-bag, mirrored": family(head="gated_attention", group="slots", windows=3, view="mirrored"),
    "slot": family("test_vit", "slot_attention"),
    "slot, fewer windows": family("test_vit", "slot_attention", windows=1),
    "slot on convolutions": family("test_convnext", "slot_attention"),
    "slot, prior and third part": family("test_vit", "slot_attention", options=FOCAL),
    "slot, pooled by finding": family("test_vit", "slot_attention", pooling=POOLING),
    "slot, mirrored": family("test_vit", "slot_attention", view="mirrored"),
    "token": family(head="token_attention", encoder_weights=small.part("frozen.pt")),
    "token, mirrored": family(head="token_attention", view="mirrored"),
}


def test_every_head_is_compared():
    assert {each.model.head for each in FAMILIES.values()} == set(head_feeds())


@pytest.mark.parametrize("name", FAMILIES)
def test_a_lane_agrees_with_the_oracle_whichever_slots_are_absent(name, tmp_path):
    tested = FAMILIES[name]
    small.stand_ins(small.plan(tested), tmp_path)
    lane = small.lane(small.plan(tested), tmp_path)
    results = []
    for seed, absent in enumerate([(), (1,), (0, 2, 4), range(6)]):
        volumes = small.volumes(seed, absent)
        prediction = lane.predict(volumes)
        results.append(prediction.probabilities["net/0"])
        assert gap(results[-1], small.oracle(tested, tmp_path, volumes)) < TOLERANCE / 10
        assert prediction.windows == {"net/0": tested.windows}
    assert gap(results[0], results[1]) > 5 * TOLERANCE, "the model is blind to its input"


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("window", {"windows": 6}),
        ("window", {"view": "reversed"}),
        ("window, mirrored", {"view": "reversed"}),
        ("window-bag", {"windows": 3}),
        ("slot", {"windows": 2}),
        ("slot, mirrored", {"view": "plain"}),
        ("slot, pooled by finding", {"pooling": ("top2", "max", "mean") * 4}),
        ("token, mirrored", {"view": "plain"}),
    ],
    ids=str,
)
def test_a_small_mistake_fails_the_same_comparison(name, mistake, tmp_path):
    right, volumes = FAMILIES[name], small.volumes()
    small.stand_ins(small.plan(right), tmp_path)
    found = small.predict(changed(right, **mistake), tmp_path, volumes)
    assert gap(found, small.oracle(right, tmp_path, volumes)) > TOLERANCE


@pytest.mark.parametrize(
    ("name", "key"), [("gated", "gate.weight"), ("slot, prior and third part", "head.slot_prior")]
)
def test_the_optional_weights_count(name, key, tmp_path):
    tested, volumes = FAMILIES[name], small.volumes()
    content = small.saved(tested, tmp_path)
    expected = small.oracle(tested, tmp_path, volumes)
    content["model"][key].zero_()
    torch.save(content, tmp_path / "net.pt")
    assert gap(small.predict(tested, tmp_path, volumes), expected) > TOLERANCE


@pytest.mark.parametrize("filled", [(5,), (0, 14), (3, 4, 5), (0, 7, 14)], ids=str)
def test_a_nearly_empty_stack(filled, tmp_path):
    tested, full = family(), small.volumes()["stack"]
    small.stand_ins(small.plan(tested), tmp_path)
    pixels = full.pixels * np.isin(np.arange(15), filled)[:, None, None]
    volumes = {"stack": Volume(pixels, full.present)}
    assert gap(small.predict(tested, tmp_path, volumes), small.oracle(tested, tmp_path, volumes)) < 1e-4


def _shapes(head, *shape):
    built = build_head(BuiltinModel(encoder="any", head=head), HeadShape(*shape))
    return {key: list(value.shape) for key, value in built.state_dict().items()}


def test_the_token_head_has_the_public_size():
    shapes = _shapes("token_attention", 2048, 12, 3, 8, False)
    assert sum(np.prod(shape) for shape in shapes.values()) == 3_174_924
    assert (shapes["plane"], shapes["position"], shapes["fuse.1.weight"]) == ([3, 512], [8, 512], [512, 2048])


def test_the_window_and_slot_heads_have_the_public_keys():
    def weights(shapes):
        return {key: shape for key, shape in shapes.items() if not key.endswith(".bias")}

    assert weights(_shapes("window_attention", 1024, 12, 5, 62, False)) == {
        "norm.weight": [1024],
        "att.0.weight": [256, 1024],
        "att.3.weight": [12, 256],
        "clsW": [12, 1024],
        "clsb": [12],
    }
    assert weights(_shapes("slot_attention", 768, 12, 6, 10, True)) == {
        "proj.0.weight": [768],
        "proj.1.weight": [256, 768],
        "slot_emb": [6, 256],
        "query": [12, 256],
        "slot_prior": [12, 6],
        "out.weight": [12, 256],
    }
