"""Moves a per-channel scale and shift into a layer's weights."""

from typing import Any

import torch
from timm.layers.conv2d_same import Conv2dSame
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn


def foldable(layer: Any) -> bool:
    return type(layer) in (nn.Linear, nn.Conv2d, Conv2dSame)


def set_weights(layer: Any, weight: Tensor, bias: Tensor | None) -> None:
    layer.weight = nn.Parameter(weight, requires_grad=False)
    layer.bias = None if bias is None else nn.Parameter(bias, requires_grad=False)


def scale_output(layer: Any, scale: Tensor, shift: Tensor | None = None) -> None:
    """Makes `layer` return `layer(x) * scale + shift`."""
    bias = shift
    if layer.bias is not None:
        bias = layer.bias * scale + (0 if shift is None else shift)
    set_weights(layer, layer.weight * scale.view(-1, *[1] * (layer.weight.ndim - 1)), bias)


def is_fixed_norm(norm: Any) -> bool:
    return type(norm) in (nn.BatchNorm2d, BatchNormAct2d) and norm.affine and norm.track_running_stats


def scale_and_shift(norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return scale, norm.bias - norm.running_mean * scale
