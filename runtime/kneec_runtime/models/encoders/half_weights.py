"""Stores a stage's weights in fp16, while keeping enough information to run it in fp32 again."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from kneec_runtime.models.rewrites import copy_module

_FP16 = torch.finfo(torch.float16)


@dataclass(frozen=True)
class HalfPrecisionModule:
    """A module with fp16 weights, and the original values of those that were too small for fp16."""

    module: nn.Module
    small_values: dict[Tensor, Tensor]
    """For each fp16 tensor, the fp32 values of the entries that underflowed, kept in CPU memory.

    An activation that overflows fp16 is usually multiplied by such a weight, so fp32 needs its exact value.
    """

    def in_fp32(self) -> nn.Module:
        """Returns an fp32 copy, in which each weight is within one part in 2,048 of its original."""
        return copy_module(self.module, self._to_fp32)

    def _to_fp32(self, tensor: Tensor) -> Tensor:
        if (values := self.small_values.get(tensor)) is None:
            return tensor.detach()
        return tensor.float().masked_scatter_(_underflowed(tensor), values.to(tensor.device))


def convert_to_fp16(module: nn.Module) -> HalfPrecisionModule | None:
    """Casts a module's weights to fp16, except for batch norms. Returns None if a weight is too large."""
    layers = [layer for layer in module.modules() if not isinstance(layer, _BatchNorm)]
    floats = [
        (layer, name, tensor)
        for layer in layers
        for name, tensor in (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False))
        if tensor.is_floating_point() and tensor.numel()
    ]
    if floats and not _fit_in_fp16([tensor for _, _, tensor in floats]):
        return None
    small_values = {}
    # Replace each tensor, since casting a view in place would keep its fp32 base alive and break compiling.
    for layer, name, tensor in floats:
        half = nn.Parameter(tensor.half(), False) if isinstance(tensor, nn.Parameter) else tensor.half()
        setattr(layer, name, half)
        small_values[half] = _selected_on_host(tensor.float(), _underflowed(half))
    return HalfPrecisionModule(module, small_values)


def _underflowed(half: Tensor) -> Tensor:
    return half.abs() < _FP16.smallest_normal


def _fit_in_fp16(tensors: Sequence[Tensor]) -> bool:
    largest = torch.stack([tensor.abs().max().float() for tensor in tensors]).max()
    return not largest > _FP16.max


def _selected_on_host(tensor: Tensor, mask: Tensor) -> Tensor:
    return tensor.detach().masked_select(mask).cpu()
