"""An encoder as a sequence of stages that are prepared for inference."""

import copy
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from kneec_runtime.models.device import without_cudnn_benchmark
from kneec_runtime.models.encoders.half_weights import convert_to_fp16
from kneec_runtime.models.encoders.stages import OpaqueEncoder
from kneec_runtime.models.prefixes import common_length
from kneec_runtime.models.rewrites import copy_module, fusable, optimise
from kneec_runtime.models.routes.compiler import call_compiled


class Stage:
    """One part of an encoder, optionally rewritten and cast to fp16. Members may share the same object."""

    def __init__(self, plain: nn.Module, *, half: bool, rewritten: bool = True) -> None:
        self.module = optimise(copy_module(plain)) if rewritten else plain
        # Unknown layers may need fp32 inside, or cache tensors of their own. Autocast suits them all.
        self.autocast = half and (isinstance(plain, OpaqueEncoder) or not rewritten)
        self._half_module = convert_to_fp16(self.module) if half and not self.autocast else None
        self.dtype = torch.float16 if self._half_module else torch.float32

    def run(self, values: Tensor, *, compiled: bool) -> Tensor:
        with torch.autocast(values.device.type, torch.float16, enabled=self.autocast):
            values = values.to(self.dtype)
            result: Tensor = call_compiled(self.module, values) if compiled else self.module(values)
        return result

    @cached_property
    def fusable(self) -> Self | None:
        """A variant of this stage that `torch.compile` can fuse further, or None if there is none."""
        if (module := fusable(self.module)) is None:
            return None
        stage = copy.copy(self)
        stage.module = module
        return stage

    def to_fp32(self) -> "Stage":
        """Returns an fp32 version of this stage, copying any weights that are held in fp16."""
        return Stage(
            self._half_module.in_fp32() if self._half_module else self.module, half=False, rewritten=False
        )


Finish = Callable[[list[Tensor], tuple[int, ...]], list[Tensor]]
"""Computes an encoder's final outputs from its tapped stage outputs and the images' height and width."""


@dataclass(frozen=True)
class PlainEncoder:
    """An unmodified encoder, split into modules that run one after another."""

    modules: Sequence[nn.Module]
    taps: tuple[int, ...] = ()
    """The stages, counted from 1, whose outputs are returned as a list.

    By default only the last is returned.
    """
    finish: Finish | None = None


@dataclass(frozen=True)
class Encoder:
    """A runnable version of a `PlainEncoder` for one route, such as compiled fp16."""

    stages: tuple[Stage, ...]
    compiled: bool = False
    taps: tuple[int, ...] = ()
    finish: Finish | None = None

    @property
    def keys(self) -> list[Hashable]:
        """The cache key of each stage's output. Compiled and uncompiled outputs are never shared."""
        return [(stage, self.compiled) for stage in self.stages]

    def __call__(self, images: Tensor) -> Any:
        return self.run(channels_last(images), {})

    def run(self, images: Tensor, kept: dict[Hashable, Any], keep: Container[int] = ()) -> Any:
        """Runs the stages, starting after the deepest output that is already cached in `kept`.

        The outputs of the stages whose depths are in `keep` are added to `kept`, for other members to reuse.
        """
        keys = self.keys
        outputs = {0: images} | {depth: kept[key] for depth, key in enumerate(keys, 1) if key in kept}
        start = max(depth for depth in outputs if all(tap in outputs for tap in self.taps if tap < depth))
        values = outputs[start]
        for depth, stage in enumerate(self.stages[start:], start + 1):
            values = stage.run(values, compiled=self.compiled)
            if depth in self.taps:
                outputs[depth] = values
            if depth in keep:
                kept[keys[depth - 1]] = values
        return self._results(values, outputs, images)

    @without_cudnn_benchmark()
    def in_fp32(self, images: Tensor) -> Any:
        """Runs the encoder in fp32.

        One stage is converted at a time, to avoid a second copy of all the weights.
        """
        values, outputs = images, {}
        for depth, stage in enumerate(self.stages, 1):
            values = stage.to_fp32().run(values, compiled=False)
            if depth in self.taps:
                outputs[depth] = values
        return self._results(values, outputs, images)

    def _results(self, last: Any, outputs: Mapping[int, Tensor], images: Tensor) -> Any:
        if not self.taps:
            return last
        tapped = [outputs[depth] for depth in self.taps]
        return self.finish(tapped, images.shape[2:]) if self.finish else tapped

    def to_fp32(self) -> "Encoder":
        return replace(self, stages=tuple(stage.to_fp32() for stage in self.stages), compiled=False)

    def depths_needed_by(self, others: Iterable["Encoder"]) -> set[int]:
        """Returns the depths of the stage outputs that `others` could reuse from this encoder."""
        depths: set[int] = set()
        for other in others:
            if other.compiled == self.compiled and (common := common_length(self.stages, other.stages)):
                depths |= {common, *(tap for tap in other.taps if tap < common)}
        return depths


def channels_last(images: Tensor) -> Tensor:
    """Copies images to channels-last layout, so that compiled code always sees the same strides."""
    return images.clone(memory_format=torch.channels_last)
