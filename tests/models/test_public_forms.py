"""The layouts of the public DINOv2 and RadImageNet checkpoints."""

import numpy as np
import pytest
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download

from benchmarks import plain_models
from kneec_runtime.errors import RunError
from kneec_runtime.models.encoders.encoder import Encoder, Stage
from kneec_runtime.models.images import seeded_windows
from kneec_runtime.models.loading import load_members
from kneec_runtime.models.network import Network
from tests.models import small
from tests.models.small import family, gap, part

DINO = "facebook/dinov2-small"
SLOT = family("test_vit", "slot_attention")
VOLUMES = small.volumes()


def normalised(windows):
    return (windows / 255 - plain_models.MEAN) / plain_models.STD


@pytest.fixture(scope="module")
def dino():
    from transformers import Dinov2Model

    return Dinov2Model.from_pretrained(DINO).eval()


def rewritten_dino(encoder_state, resolution, folder, *, half=False):
    tested = family("vit_small_patch14_dinov2", "slot_attention", resolution=resolution)
    plan = small.plan(tested)
    state = Network(plan, tested, empty=True).head.state_dict(prefix="head.")
    state |= {"mean": plain_models.MEAN[None], "std": plain_models.STD[None]}
    state |= {f"backbone.{key}": value for key, value in encoder_state.items()}
    torch.save({"model": state}, folder / "net.pt")
    [loaded] = load_members(plan, [tested], small.paths(plan, folder), small.device())
    return Encoder(tuple(Stage(stage, half=half) for stage in loaded.model.stages()))


def features_by_transformers(dino, images):
    tokens = dino(images).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)


@pytest.mark.parametrize(("names", "resolution"), [("file", 336), ("module", 224)])
@torch.no_grad()
def test_real_dinov2_gives_the_features_of_transformers(names, resolution, dino, tmp_path):
    published = safetensors.torch.load_file(hf_hub_download(DINO, "model.safetensors"))
    encoder = rewritten_dino(published if names == "file" else dino.state_dict(), resolution, tmp_path)
    images = normalised(seeded_windows(1, resolution))
    expected = features_by_transformers(dino, images)
    assert expected.shape == (1, 768) and expected.std() > 1
    assert (encoder(images) - expected).abs().max() < 1e-4


@torch.no_grad()
def test_real_dinov2_keeps_its_features_with_half_weights(dino, tmp_path):
    images = normalised(seeded_windows(1, 56))
    found = rewritten_dino(dino.state_dict(), 56, tmp_path, half=True)(images)
    expected = features_by_transformers(dino, images)
    assert found.dtype == torch.float16
    assert (found - expected).norm() / expected.norm() < 1e-2


@torch.no_grad()
def fingerprint(state):
    generator = torch.Generator().manual_seed(2026)
    windows = torch.randint(0, 256, (2, 6, 3, 64, 64), generator=generator, dtype=torch.uint8)
    assert windows.flatten()[:4].tolist() == [1, 134, 26, 184]
    backbone, head = (
        {key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)}
        for prefix in ("backbone.", "head.")
    )
    encoder = plain_models.build_encoder("test_vit", 64, backbone)
    features = [plain_models.slot_features(encoder, normalised(study), "cls_mean") for study in windows]
    masks = ([True] * 6, [True] * 5 + [False])
    return torch.stack([plain_models.slot_logits(head, *each) for each in zip(features, masks, strict=True)])


@pytest.mark.parametrize("kind", [torch.clone, np.asarray, torch.Tensor.tolist])
def test_the_fingerprint_passes_within_its_tolerance_and_fails_beyond(kind, tmp_path):
    state = small.saved(SLOT, tmp_path)["model"]
    logits = fingerprint(state)
    torch.save({"model": state, "fingerprint": kind(logits + 1.5e-3)}, tmp_path / "net.pt")
    small.lane(small.plan(SLOT), tmp_path)
    logits[1, 5] += 2.5e-3
    torch.save({"model": state, "fingerprint": kind(logits)}, tmp_path / "net.pt")
    with pytest.raises(
        RunError, match=r"net/0: net\.pt fails its fingerprint test: logits differ by 0\.0025"
    ):
        small.lane(small.plan(SLOT), tmp_path)


@pytest.mark.parametrize("value", ["abc123", np.zeros(3)], ids=["text", "three values"])
def test_a_fingerprint_of_another_kind_is_refused(value, tmp_path):
    torch.save(small.saved(SLOT, tmp_path) | {"fingerprint": value}, tmp_path / "net.pt")
    with pytest.raises(RunError, match=r"not logits \[2, 12\]"):
        small.lane(small.plan(SLOT), tmp_path)


def test_a_saved_mean_and_std_are_used(tmp_path, monkeypatch):
    content = small.saved(SLOT, tmp_path)
    usual = small.oracle(SLOT, tmp_path, VOLUMES)
    own = {"mean": torch.full((3, 1, 1), 0.2), "std": torch.full((3, 1, 1), 0.4)}
    torch.save(content["model"] | own, tmp_path / "net.pt")
    for name, value in own.items():
        monkeypatch.setattr(plain_models, name.upper(), value)
    found = small.predict(SLOT, tmp_path, VOLUMES)
    assert gap(found, small.oracle(SLOT, tmp_path, VOLUMES)) < 1e-5 < 1e-2 < gap(found, usual)


def test_a_timm_transformer_trained_with_a_dynamic_image_size(tmp_path):
    content = small.saved(small.changed(SLOT, resolution=96), tmp_path)
    torch.save(content["model"], tmp_path / "net.pt")
    assert gap(small.predict(SLOT, tmp_path, VOLUMES), small.oracle(SLOT, tmp_path, VOLUMES)) < 1e-5


def test_radimagenet_numbers_its_layers(tmp_path):
    tested = family("resnet18", "token_attention", encoder_weights=part("ResNet.pt"))
    small.stand_ins(small.plan(tested), tmp_path)
    expected = small.oracle(tested, tmp_path, VOLUMES)
    weights = {key.removeprefix("backbone."): t for key, t in torch.load(tmp_path / "ResNet.pt").items()}
    resnet = plain_models.build_encoder("resnet18", 64, weights)
    numbered = torch.nn.Sequential(*list(resnet.children())[:8]).state_dict(prefix="backbone.")
    assert {"backbone.0.weight", "backbone.1.running_var", "backbone.7.1.conv2.weight"} < set(numbered)
    with_classifier = weights | {"fc.weight": torch.zeros(1000, 512), "fc.bias": torch.zeros(1000)}
    for content in (numbered, with_classifier):
        torch.save(content, tmp_path / "ResNet.pt")
        assert gap(small.predict(tested, tmp_path, VOLUMES), expected) < 1e-4
