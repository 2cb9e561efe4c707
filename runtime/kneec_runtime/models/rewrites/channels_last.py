"""Stores convolution weights in channels-last layout, which suits tensor cores and saves LayerNorm a copy."""

import torch
from torch import nn

from kneec_runtime.models.rewrites._affine import set_weights


def rewrite(conv: nn.Module) -> nn.Module:
    if isinstance(conv, nn.Conv2d) and conv.kernel_size != (1, 1):
        set_weights(conv, conv.weight.contiguous(memory_format=torch.channels_last), conv.bias)
    return conv
