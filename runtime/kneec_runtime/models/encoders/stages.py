"""Cuts an encoder into stages, so that members can share those that training left frozen."""

import copy
import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from timm.models import ConvNeXt, EfficientNet, MaxxVit, ResNet, VisionTransformer
from timm.models._features import FeatureDictNet, FeatureListNet
from timm.models.efficientnet import EfficientNetFeatures
from torch import Tensor, nn

from kneec_runtime.models.encoders.architecture import Architecture, Backbone, Readout, read_tokens
from kneec_runtime.models.encoders.discovery import timm_class
from kneec_runtime.models.encoders.layer_state import layer_settings


class OpaqueEncoder(nn.Module):
    """An encoder of unknown structure, wrapped as one stage with the function that reads its features."""

    def __init__(self, backbone: Backbone, read: Callable[[Backbone, Tensor], Any]) -> None:
        super().__init__()
        self.backbone, self.read, self.description = backbone, read, repr(read)

    def forward(self, images: Tensor) -> Any:
        return self.read(self.backbone, images)


def _with_only(transformer: Backbone, names: Collection[str]) -> Backbone:
    """A copy of the transformer in which every submodule that is not named does nothing."""
    part = copy.copy(transformer)
    part._modules = {name: child if name in names else nn.Identity() for name, child in part._modules.items()}
    return part


class _Embedding(nn.Module):
    """A vision transformer up to its first block."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.front = _with_only(backbone, ("patch_embed", "pos_drop", "patch_drop", "norm_pre"))

    def forward(self, images: Tensor) -> Tensor:
        return VisionTransformer.forward_features(self.front, images)


class _TokenHead(nn.Module):
    """A vision transformer's own pooling and classifier."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.back = _with_only(backbone, ("attn_pool", "fc_norm", "head_drop", "head"))
        self.back._parameters = {}

    def forward(self, tokens: Tensor) -> Tensor:
        return VisionTransformer.forward_head(self.back, tokens)


class _TokenReadout(nn.Module):
    """A vision transformer's final norm, followed by kneec's pooling of its tokens."""

    def __init__(self, backbone: Backbone, readout: Readout) -> None:
        super().__init__()
        self.norm, self.prefix = backbone.norm, backbone.num_prefix_tokens
        self.readout: Readout = readout

    def forward(self, tokens: Tensor) -> Tensor:
        return read_tokens(self.norm(tokens), self.prefix, self.readout)


def layers_by_stage(net: Backbone) -> list[list[nn.Module]]:
    """The layers that `net.forward` runs, grouped into stages, or an empty list for an unknown model."""
    kind = timm_class(net)
    if kind is VisionTransformer:
        return [[_Embedding(net)], *([block] for block in net.blocks), [net.norm, _TokenHead(net)]]
    if kind is MaxxVit:
        return [[net.stem], *([stage] for stage in net.stages), [net.norm, net.head]]
    if kind is ConvNeXt:
        return [[net.stem], *([stage] for stage in net.stages), [net.norm_pre, net.head]]
    if kind is ResNet:
        # Flatten a deep stem, so that its last convolution can be folded with the norm that follows it.
        convolutions = net.conv1 if type(net.conv1) is nn.Sequential else [net.conv1]
        stem = [*convolutions, net.bn1, net.act1, net.maxpool]
        return [stem, [net.layer1], [net.layer2], [net.layer3], [net.layer4, net.global_pool, net.fc]]
    if kind is EfficientNet or kind is EfficientNetFeatures:
        trunk = [[net.conv_stem, net.bn1], *([blocks] for blocks in net.blocks)]
        if kind is EfficientNetFeatures:
            return trunk
        return [*trunk, [net.conv_head, net.bn2, net.global_pool, net.classifier]]
    if kind is FeatureDictNet or kind is FeatureListNet:
        ends = {level["module"].replace(".", "_") for level in net.feature_info.info}
        stages: list[list[nn.Module]] = [[]]
        for name, layer in net.items():
            stages[-1].append(layer)
            if name in ends:
                stages.append([])
        return [layers for layers in stages if layers]
    return []


def as_stage(layers: Sequence[nn.Module]) -> nn.Module:
    return layers[0] if len(layers) == 1 else nn.Sequential(*layers)


def split(architecture: Architecture, net: Backbone) -> list[nn.Module]:
    """Splits a built-in family's encoder into stages. An encoder of unknown structure becomes one stage."""
    stages = [as_stage(layers) for layers in layers_by_stage(net)]
    if type(net) is not VisionTransformer:
        return stages or [OpaqueEncoder(net, architecture.features)]
    if net.global_pool == "token" and isinstance(net.fc_norm, nn.Identity):
        return [*stages[:-1], _TokenReadout(net, architecture.readout)]
    return [OpaqueEncoder(net, architecture.features)]


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data


def digests(stages: Sequence[nn.Module], context: str, readout: str = "") -> Iterator[str]:
    """Yields a running hash for each stage, of `context` and all weights so far.

    The last includes `readout`.
    """
    running = hashlib.sha256(context.encode())
    for stage in stages:
        for name, tensor in stage.state_dict().items():
            if not name.endswith("num_batches_tracked"):
                running.update(_bytes_of(tensor))
        running.update(readout.encode() if stage is stages[-1] else b"")
        yield running.hexdigest()[:12]


def identity(stage: nn.Module) -> str:
    """Returns a hash of a stage's weights, classes and settings. It is comparable only within one process."""
    settings = list(map(layer_settings, stage.modules()))
    return next(digests([stage], repr(settings)))
