"""An encoder in the form that a lane runs."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from kneec_runtime.models.device import untuned
from kneec_runtime.models.encoders.stages import Whole
from kneec_runtime.models.prefixes import common_length
from kneec_runtime.models.rewrites import copy_module, fusable, optimise
from kneec_runtime.models.routes.compiler import call_compiled


class Stage:
    """One stage of an encoder, rewritten or plain. Members that share it hold the same object."""

    def __init__(self, plain: nn.Module, *, half: bool, rewritten: bool = True) -> None:
        self.module = optimise(copy_module(plain)) if rewritten else plain
        # Unknown layers may need fp32 inside, or cache tensors of their own. Autocast suits them all.
        self.autocast = half and (isinstance(plain, Whole) or not rewritten)
        self.dtype = torch.float16 if half and not self.autocast and _halve(self.module) else torch.float32

    def run(self, values: Tensor, *, compiled: bool) -> Tensor:
        with torch.autocast(values.device.type, torch.float16, enabled=self.autocast):
            values = values.to(self.dtype)
            result: Tensor = call_compiled(self.module, values) if compiled else self.module(values)
        return result

    @cached_property
    def fusable(self) -> Self | None:
        """This stage in the form that the compiler can fuse further, if it has one."""
        if (module := fusable(self.module)) is None:
            return None
        stage = copy.copy(self)
        stage.module = module
        return stage

    def widened(self) -> "Stage":
        """This stage in fp32. Weights that are held in fp16 are copied."""
        return Stage(copy_module(self.module, _to_fp32), half=False, rewritten=False)


def _to_fp32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def _halve(stage: nn.Module) -> bool:
    """Casts the weights to fp16, unless one is too large for it. Batch norms stay in fp32, as cuDNN wants."""
    layers = [layer for layer in stage.modules() if not isinstance(layer, _BatchNorm)]
    floats = [
        (layer, name, tensor)
        for layer in layers
        for name, tensor in (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False))
        if tensor.is_floating_point() and tensor.numel()
    ]
    if floats and not _fit_in_fp16([tensor for _, _, tensor in floats]):
        return False
    # Replaced, and not cast in place: a view would keep its fp32 base alive, which the compiler also rejects.
    for layer, name, tensor in floats:
        is_parameter = isinstance(tensor, nn.Parameter)
        setattr(layer, name, nn.Parameter(tensor.half(), False) if is_parameter else tensor.half())
    return True


def _fit_in_fp16(tensors: Sequence[Tensor]) -> bool:
    largest = torch.stack([tensor.abs().max().float() for tensor in tensors]).max()
    return not largest > torch.finfo(torch.float16).max


@dataclass(frozen=True)
class Encoder:
    stages: tuple[Stage, ...]
    compiled: bool = False

    def __call__(self, images: Tensor) -> Tensor:
        return next(encode([self], images))

    @untuned()
    def in_fp32(self, images: Tensor) -> Tensor:
        """Widens one stage at a time, so that no second copy of the weights has to be kept."""
        for stage in self.stages:
            images = stage.widened().run(images, compiled=False)
        return images

    def widened(self) -> "Encoder":
        return Encoder(tuple(stage.widened() for stage in self.stages))


def encode(encoders: Sequence[Encoder], images: Tensor) -> Iterator[Tensor]:
    """Each encoder's features. The stages that it has in common with the one before are not run again."""
    starts = [0, *(_shared_stages(one, other) for one, other in pairwise(encoders))]
    kept = {0: images.contiguous(memory_format=torch.channels_last)}
    for encoder, start in zip(encoders, starts, strict=True):
        values = kept[start]
        for depth, stage in enumerate(encoder.stages[start:], start + 1):
            values = stage.run(values, compiled=encoder.compiled)
            if depth in starts:
                kept[depth] = values
        yield values


def _shared_stages(one: Encoder, other: Encoder) -> int:
    """A member that is not on the compiled route must not be given compiled code's results."""
    return common_length(one.stages, other.stages) if one.compiled == other.compiled else 0
