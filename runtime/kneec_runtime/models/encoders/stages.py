"""Cuts an encoder into stages, so that members can share those that training left frozen."""

import copy
import hashlib
from collections.abc import Iterator, Sequence

import torch
from timm.models import ConvNeXt, EfficientNet, MaxxVit, ResNet, VisionTransformer
from torch import Tensor, nn

from kneec_runtime.models.encoders.architecture import Architecture, Backbone, Readout, read_tokens


class Whole(nn.Module):
    """An encoder whose layout is not known here."""

    def __init__(self, architecture: Architecture, backbone: Backbone) -> None:
        super().__init__()
        self.architecture, self.backbone = architecture, backbone

    def forward(self, images: Tensor) -> Tensor:
        return self.architecture.features(self.backbone, images)


class _Embedding(nn.Module):
    """A vision transformer up to its first block."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.front = copy.copy(backbone)
        self.front._modules = {**backbone._modules, "blocks": nn.Identity(), "norm": nn.Identity()}

    def forward(self, images: Tensor) -> Tensor:
        tokens: Tensor = self.front.forward_features(images)
        return tokens


class _TokenReadout(nn.Module):
    def __init__(self, backbone: Backbone, readout: Readout) -> None:
        super().__init__()
        self.norm, self.prefix = backbone.norm, backbone.num_prefix_tokens
        self.readout: Readout = readout

    def forward(self, tokens: Tensor) -> Tensor:
        return read_tokens(self.norm(tokens), self.prefix, self.readout)


def split(architecture: Architecture, net: Backbone) -> list[nn.Module]:
    """Modules that, one after another, give the encoder's features. An unknown layout is one stage."""
    kind, chain = type(net), nn.Sequential
    if kind is VisionTransformer and net.global_pool == "token" and isinstance(net.fc_norm, nn.Identity):
        return [_Embedding(net), *net.blocks, _TokenReadout(net, architecture.readout)]
    if kind is MaxxVit:
        return [net.stem, *net.stages, chain(net.norm, net.head)]
    if kind is ConvNeXt:
        return [net.stem, *net.stages, chain(net.norm_pre, net.head)]
    if kind is ResNet:
        # A deep stem is opened up, so that its last convolution is seen next to its norm.
        convolutions = net.conv1 if type(net.conv1) is nn.Sequential else [net.conv1]
        stem = chain(*convolutions, net.bn1, net.act1, net.maxpool)
        return [stem, net.layer1, net.layer2, net.layer3, chain(net.layer4, net.global_pool)]
    if kind is EfficientNet:
        return [chain(net.conv_stem, net.bn1), *net.blocks, chain(net.conv_head, net.bn2, net.global_pool)]
    return [Whole(architecture, net)]


def digests(stages: Sequence[nn.Module], context: str, readout: str = "") -> Iterator[str]:
    """For each stage, a digest of `context`, its weights and those before it. The last covers `readout`."""
    running = hashlib.sha256(context.encode())
    for stage in stages:
        for name, tensor in stage.state_dict().items():
            if not name.endswith("num_batches_tracked"):
                running.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        running.update(readout.encode() if stage is stages[-1] else b"")
        yield running.hexdigest()[:12]
