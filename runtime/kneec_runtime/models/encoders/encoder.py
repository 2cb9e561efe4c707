"""An encoder in the form that a lane runs."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from kneec_runtime.models.device import untuned
from kneec_runtime.models.encoders.stages import Whole
from kneec_runtime.models.prefixes import common_length
from kneec_runtime.models.rewrites import optimise


class Stage:
    """One rewritten stage. Members that share it hold the same object."""

    def __init__(self, plain: nn.Module, *, half: bool) -> None:
        self.module = optimise(plain)
        # Unknown layers may need fp32 inside, or cache tensors of their own. Autocast suits them all.
        self.autocast = half and isinstance(plain, Whole)
        self.dtype = torch.float16 if half and not self.autocast and _halve(self.module) else torch.float32

    def run(self, values: Tensor, *, compiled: bool) -> Tensor:
        with torch.autocast(values.device.type, torch.float16, enabled=self.autocast):
            return (_compiled_call() if compiled else _call)(self.module, values.to(self.dtype))

    def in_fp32(self, values: Tensor) -> Tensor:
        """Widens the weights for this one call, so that no second copy of them has to be kept."""
        result: Tensor = copy.deepcopy(self.module).float()(values.float())
        return result


def _halve(stage: nn.Module) -> bool:
    """Casts the weights to fp16, unless one is too large for it. Batch norms stay in fp32, as cuDNN wants."""
    layers = [layer for layer in stage.modules() if not isinstance(layer, _BatchNorm)]
    tensors = [t for layer in layers for t in (*layer.parameters(False), *layer.buffers(False))]
    floats = [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel()]
    if floats and torch.stack([t.abs().max().float() for t in floats]).max() > torch.finfo(torch.float16).max:
        return False
    for tensor in floats:
        tensor.data = tensor.data.half()
    return True


def _call(module: nn.Module, values: Tensor) -> Tensor:
    result: Tensor = module(values)
    return result


@cache
def _compiled_call() -> Callable[[nn.Module, Tensor], Tensor]:
    """Weights are inputs of the compiled graph, so one graph serves every stage of the same shape."""
    torch._dynamo.config.recompile_limit = 256
    return torch.compile(_call, dynamic=False, fullgraph=True)


@dataclass(frozen=True)
class Encoder:
    stages: tuple[Stage, ...]
    compiled: bool = False

    def __call__(self, images: Tensor) -> Tensor:
        return next(encode([self], images))

    @untuned()
    def in_fp32(self, images: Tensor) -> Tensor:
        for stage in self.stages:
            images = stage.in_fp32(images)
        return images


def encode(encoders: Sequence[Encoder], images: Tensor) -> Iterator[Tensor]:
    """Each encoder's features. The stages that it has in common with the one before are not run again."""
    starts = [0, *(common_length(one.stages, other.stages) for one, other in pairwise(encoders))]
    kept = {0: images.contiguous(memory_format=torch.channels_last)}
    for encoder, start in zip(encoders, starts, strict=True):
        values = kept[start]
        for depth, stage in enumerate(encoder.stages[start:], start + 1):
            values = stage.run(values, compiled=encoder.compiled)
            if depth in starts:
                kept[depth] = values
        yield values
