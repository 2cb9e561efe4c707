"""Folds an MBConv block's first norm into the next 1 × 1 convolution, if no activation lies between them."""

from timm.models.maxxvit import MbConvBlock
from torch import nn

from kneec_runtime.models.rewrites._affine import foldable, is_fixed_norm, scale_and_shift, set_weights


def rewrite(block: nn.Module) -> nn.Module:
    if type(block) is not MbConvBlock or not (is_fixed_norm(block.pre_norm) and foldable(block.conv1_1x1)):
        return block
    if isinstance(block.pre_norm.act, nn.Identity) and isinstance(block.down, nn.Identity):
        scale, shift = scale_and_shift(block.pre_norm)
        conv = block.conv1_1x1
        bias = conv.weight.flatten(1) @ shift + (0 if conv.bias is None else conv.bias)
        set_weights(conv, conv.weight * scale.view(-1, 1, 1), bias)
        block.pre_norm = nn.Identity()
    return block
