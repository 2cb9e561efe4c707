"""Holds a stage's weights in fp16, in a way that can be undone when the stage has to run in fp32."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from kneec_runtime.models.rewrites import copy_module

_FP16 = torch.finfo(torch.float16)


@dataclass(frozen=True)
class HalfPrecisionModule:
    module: nn.Module
    small_values: dict[Tensor, Tensor]
    """For each fp16 tensor, the fp32 values of its entries that underflowed. They are kept on the host.

    An activation that overflows fp16 is usually multiplied by such a weight, so fp32 needs it exactly.
    """

    def in_fp32(self) -> nn.Module:
        """A copy in which each weight is within one part in 2,048 of its original."""
        return copy_module(self.module, self._to_fp32)

    def _to_fp32(self, tensor: Tensor) -> Tensor:
        if (values := self.small_values.get(tensor)) is None:
            return tensor.detach()
        return tensor.float().masked_scatter_(_underflowed(tensor), values.to(tensor.device))


def convert_to_fp16(module: nn.Module) -> HalfPrecisionModule | None:
    """Casts the weights to fp16, unless one is too large for it. Batch norms stay in fp32, as cuDNN wants."""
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
    # Replaced, and not cast in place: a view would keep its fp32 base alive, which the compiler also rejects.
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
