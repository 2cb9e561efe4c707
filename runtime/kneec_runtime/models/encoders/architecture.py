"""Builds a timm encoder, and defines how an image's feature vector is read from its output."""

import copy
import difflib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import timm
import torch
from timm.models import Eva, VisionTransformer
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from kneec_runtime.errors import RunError
from kneec_runtime.plan import BuiltinModel

Backbone = Any
"""The type of a timm model. It is `Any`, because no base class declares their common attributes."""
Readout = Literal["pooled", "cls_mean", "cls_mean_focal"]


@dataclass(frozen=True)
class Architecture:
    """A timm encoder's name and input resolution, and the way that its features are pooled."""

    name: str
    resolution: int
    readout: Readout

    @classmethod
    def of(cls, model: BuiltinModel, resolution: int) -> "Architecture":
        backbone = _skeleton(model.encoder, resolution)[0]
        if model.feed == "slot" and _has_class_token(backbone):
            return cls(model.encoder, resolution, model.features)
        if model.features != "cls_mean":
            raise RunError(
                f"features: {model.features} needs a slot head on a transformer with a class token"
            )
        return cls(model.encoder, resolution, "pooled")

    @property
    def untagged(self) -> str:
        """The encoder's name without the suffix that selects timm's pretrained weights."""
        return self.name.partition(".")[0]

    @property
    def width(self) -> int:
        """The length of the feature vector for one image."""
        backbone = _skeleton(self.name, self.resolution)[0]
        if self.readout == "pooled":
            return int(getattr(backbone, "head_hidden_size", None) or backbone.num_features)
        return int(backbone.num_features) * (2 if self.readout == "cls_mean" else 3)

    def create(self, *, pretrained: bool = False) -> Backbone:
        return timm.create_model(self.name, pretrained, **_skeleton(self.name, self.resolution)[1])

    def empty(self) -> Backbone:
        """Builds the encoder with its parameters on the meta device, ready to load a checkpoint into."""
        skeleton = _skeleton(self.name, self.resolution)[0]
        # Buffers are replaced and never written into, so the copies can share their values.
        return copy.deepcopy(skeleton, {id(buffer): buffer.detach() for buffer in skeleton.buffers()})

    def features(self, backbone: Backbone, images: Tensor) -> Tensor:
        """Computes the images' features through timm's own, unmodified forward pass."""
        if self.readout == "pooled":
            pooled: Tensor = backbone(images)
            return pooled
        return read_tokens(backbone.forward_features(images), backbone.num_prefix_tokens, self.readout)


def read_tokens(tokens: Tensor, prefix: int, readout: Readout) -> Tensor:
    """Pools a transformer's tokens into features: the class token, and any patch means in `readout`."""
    parts, patches = [tokens[:, 0]], tokens[:, prefix:]
    if readout != "pooled":
        parts.append(patches.mean(dim=1))
    if readout == "cls_mean_focal":
        parts.append(patches.topk(max(patches.shape[1] // 8, 1), dim=1).values.mean(dim=1))
    return torch.cat(parts, dim=1)


def _has_class_token(backbone: Backbone) -> bool:
    return isinstance(backbone, VisionTransformer | Eva) and backbone.cls_token is not None


@cache
def _skeleton(name: str, resolution: int) -> tuple[Backbone, dict[str, Any]]:
    """Returns the encoder with its parameters on the meta device, and the arguments that build it."""
    if not timm.is_model(name):
        nearest = difflib.get_close_matches(name.partition(".")[0], timm.list_models(), n=1)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise RunError(f"timm {timm.__version__} has no encoder {name!r}{hint}")
    arguments: dict[str, Any] = {"num_classes": 0}
    try:
        if getattr(timm.models.get_pretrained_cfg(name), "fixed_input_size", False):
            arguments["img_size"] = resolution
        backbone = _create_empty(name, arguments)
        if _has_class_token(backbone) and backbone.global_pool != "token":
            arguments["global_pool"] = "token"
            backbone = _create_empty(name, arguments)
    except Exception as error:
        raise RunError(f"encoder {name} cannot be built at resolution {resolution}: {error!r}") from error
    patch: Any = _patch_size(backbone.patch_embed) if isinstance(backbone, VisionTransformer | Eva) else 1
    if resolution % patch:  # timm would silently drop the leftover pixels.
        raise RunError(f"encoder {name} cannot take resolution {resolution}: use a multiple of {patch}")
    return backbone, arguments


def _patch_size(embedding: Backbone) -> Any:
    """Returns the side of the square of pixels that makes one token. timm has `feat_ratio` since 1.0."""
    return embedding.feat_ratio() if hasattr(embedding, "feat_ratio") else max(embedding.patch_size)


def _to_meta(_module: nn.Module, _name: str, parameter: nn.Parameter) -> Any:
    return parameter if parameter.is_meta else nn.Parameter(parameter.to("meta"), parameter.requires_grad)


def _create_empty(name: str, arguments: dict[str, Any]) -> Backbone:
    """Builds an encoder with its parameters on the meta device, but with real buffers.

    The buffers are real because a checkpoint may not hold them.
    """
    with suppress(RuntimeError), register_module_parameter_registration_hook(_to_meta):
        backbone = timm.create_model(name, **arguments)
        if not any(buffer.is_meta for buffer in backbone.buffers()):
            return backbone
    # Some models need real parameters to be built: Swin for its buffers, and hybrids for a trial run.
    backbone = timm.create_model(name, **arguments)
    backbone.load_state_dict(
        {key: p.to("meta") for key, p in backbone.named_parameters()}, strict=False, assign=True
    )
    return backbone
