"""Builds a family's model as an ordinary torch module, for training or for loading a checkpoint."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from kneec_runtime.errors import RunError
from kneec_runtime.models.batching import Batching
from kneec_runtime.models.encoders.architecture import Architecture, Backbone
from kneec_runtime.models.encoders.stages import digests, split
from kneec_runtime.models.heads import HeadShape, build_head
from kneec_runtime.models.images import Normalisation
from kneec_runtime.models.plugin import Batch, Context
from kneec_runtime.plan import BuiltinModel, Family, Plan, PluginModel
from kneec_runtime.plugins import load_plugin, user_traceback


class Network(nn.Module):
    """A timm encoder followed by a built-in head."""

    def __init__(self, plan: Plan, family: Family, *, empty: bool = False, pretrained: bool = False) -> None:
        super().__init__()
        model = family.model
        assert isinstance(model, BuiltinModel)
        self.family = family
        self.architecture = architecture = Architecture.of(model, family.resolution)
        self.backbone: Backbone = (
            architecture.empty() if empty else architecture.create(pretrained=pretrained)
        )
        slots, findings = len(plan.group_of(family).input.slot_sizes), len(plan.findings_of(family))
        self.shape = HeadShape(architecture.width, findings, slots, family.windows, model.slot_prior)
        self.head = build_head(model, self.shape)

    def stages(self) -> list[nn.Module]:
        return split(self.architecture, self.backbone)

    def stage_digests(self, normalisation: Normalisation) -> Iterator[str]:
        context = f"{self.architecture.untagged} {self.architecture.resolution} {tuple(normalisation)}"
        return digests(self.stages(), context, self.architecture.readout)

    def pass_logits(self, images: Tensor, mask: Tensor) -> Tensor:
        """Returns logits [studies, passes, findings].

        A slot head makes a pass per window, and others make one.
        """
        items = self.shape.slots if self.family.model.feed == "slot" else mask.shape[1]
        needed = needs_encoding(self.family, mask)
        features = torch.zeros(*mask.shape, self.shape.width, device=images.device)
        if needed.any():
            features[needed] = self.architecture.features(self.backbone, images[needed]).float()
        with torch.autocast(images.device.type, enabled=False):
            logits: Tensor = self.head(features.view(-1, items, self.shape.width), mask.reshape(-1, items))
        return logits.view(len(mask), -1, self.shape.findings)

    def forward(self, batch: Batch) -> Tensor:
        logits = self.pass_logits(batch.images, batch.mask)
        return logits[:, 0] if logits.shape[1] == 1 else pool(self.family, logits.sigmoid()).logit(eps=1e-7)


def needs_encoding(family: Family, mask: Tensor) -> Tensor:
    """Returns which images must be encoded: the unmasked ones, or all if a slot head has none unmasked."""
    return mask | ~mask.any(dim=-1, keepdim=True) if family.model.feed == "slot" else mask


def pool(family: Family, probabilities: Tensor) -> Tensor:
    """Reduces probabilities [..., passes, findings] to [..., findings], by each finding's pooling rule."""
    mean = probabilities.mean(dim=-2)
    if not family.pooling:
        return mean
    top = probabilities.topk(min(2, probabilities.shape[-2]), dim=-2).values
    pooled = {"mean": mean, "max": top[..., 0, :], "top2": top.mean(dim=-2)}
    return torch.stack([pooled[rule][..., column] for column, rule in enumerate(family.pooling)], dim=-1)


def build_plugin(
    plan: Plan,
    family: Family,
    batching: Batching,
    *,
    pretrained: bool = False,
    saved: Mapping[str, Any] | None = None,
    extra_files: Mapping[str, Path] | None = None,
) -> nn.Module:
    """Calls a plug-in's function to build its module. `saved` is None if there is no checkpoint yet."""
    assert isinstance(family.model, PluginModel)
    code, sizes = family.model.code, plan.group_of(family).input.slot_sizes
    build = load_plugin(code)
    context = Context(
        findings=plan.findings_of(family),
        resolution=family.resolution,
        slot_sizes=sizes,
        options=code.options,
        pretrained=pretrained,
        in_batches=batching,
        saved=_NothingSaved() if saved is None else saved,
        extra_files=extra_files or {},
    )
    try:
        module = build(context)
    except Exception as error:
        message = f"plug-in {code.file}:{code.function} failed: {error!r}"
        raise RunError(f"{message}\n{user_traceback(error)}") from error
    if not isinstance(module, nn.Module):
        kind = type(module).__name__
        raise RunError(f"plug-in {code.file}:{code.function} returned {kind}, not a torch.nn.Module")
    return module


class _NothingSaved(dict[str, Any]):
    """An empty `context.saved`, which explains why a key is missing."""

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(
            f"context.saved has no {name}, because there is no checkpoint to read it from. For stand-in "
            "weights, give `context.saved.get` a default; in training, pass `saved` to `build_network`."
        )


def build_model(
    plan: Plan,
    family: Family,
    *,
    pretrained: bool = False,
    saved: Mapping[str, Any] | None = None,
    extra_files: Mapping[str, Path] | None = None,
) -> nn.Module:
    """Builds a family's model with freshly initialised weights."""
    if not isinstance(family.model, PluginModel):
        return Network(plan, family, pretrained=pretrained)
    if absent := [name for name, _ in family.members[0].extra_files if name not in (extra_files or {})]:
        raise RunError(f"family {family.name} cannot be built without its `extra_files`: {', '.join(absent)}")
    return build_plugin(plan, family, Batching(), pretrained=pretrained, saved=saved, extra_files=extra_files)
