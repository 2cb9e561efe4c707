"""Folds a layer scale into the weights of the layer before it."""

from typing import Any

from timm.layers.mlp import ConvMlp, Mlp
from timm.models.convnext import ConvNeXtBlock

# Older versions of timm, which a wheel may bring, have the layer scales only beside their models.
from timm.models.maxxvit import (  # type: ignore[attr-defined]
    Attention2d,
    AttentionCl,
    LayerScale2d,
    PartitionAttentionCl,
    TransformerBlock2d,
)
from timm.models.vision_transformer import Attention, Block, LayerScale  # type: ignore[attr-defined]
from torch import nn

from kneec_runtime.models.rewrites._affine import foldable, scale_output

_LAST_LAYER = {Attention: "proj", Attention2d: "proj", AttentionCl: "proj", Mlp: "fc2", ConvMlp: "fc2"}


def rewrite(block: Any) -> nn.Module:
    if type(block) in (Block, TransformerBlock2d, PartitionAttentionCl):
        for branch, name in ((block.attn, "ls1"), (block.mlp, "ls2")):
            scale = getattr(block, name)
            if isinstance(scale, LayerScale | LayerScale2d) and _fold(branch, scale.gamma):
                setattr(block, name, nn.Identity())
    if type(block) is ConvNeXtBlock and block.gamma is not None and _fold(block.mlp, block.gamma):
        block.gamma = None
    result: nn.Module = block
    return result


def _fold(branch: nn.Module, gamma: nn.Parameter) -> bool:
    last = getattr(branch, _LAST_LAYER.get(type(branch), ""), None)
    if fits := foldable(last):
        scale_output(last, gamma)
    return fits
