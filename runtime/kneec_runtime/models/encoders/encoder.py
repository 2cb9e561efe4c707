"""An encoder in the form that a lane runs."""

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
    """One stage of an encoder, rewritten or plain. Members that share it hold the same object."""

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
        """This stage in the form that the compiler can fuse further, if it has one."""
        if (module := fusable(self.module)) is None:
            return None
        stage = copy.copy(self)
        stage.module = module
        return stage

    def to_fp32(self) -> "Stage":
        """This stage in fp32. Weights that are held in fp16 are copied."""
        return Stage(
            self._half_module.in_fp32() if self._half_module else self.module, half=False, rewritten=False
        )


Finish = Callable[[list[Tensor], tuple[int, ...]], list[Tensor]]
"""Makes an encoder's results from its tapped outputs and the height and width of its images."""


@dataclass(frozen=True)
class PlainEncoder:
    """An encoder as modules that run one after another, before anything is rewritten."""

    modules: Sequence[nn.Module]
    taps: tuple[int, ...] = ()
    """The stages, counted from 1, whose outputs are returned in a list. Without any, the last one's is."""
    finish: Finish | None = None


@dataclass(frozen=True)
class Encoder:
    """One form of a `PlainEncoder`."""

    stages: tuple[Stage, ...]
    compiled: bool = False
    taps: tuple[int, ...] = ()
    finish: Finish | None = None

    @property
    def keys(self) -> list[Hashable]:
        """Names each stage's output. Only members on the compiled route get compiled code's results."""
        return [(stage, self.compiled) for stage in self.stages]

    def __call__(self, images: Tensor) -> Any:
        return self.run(channels_last(images), {})

    def run(self, images: Tensor, kept: dict[Hashable, Any], keep: Container[int] = ()) -> Any:
        """Starts from the outputs that others `kept` for these images, and adds those at depths `keep`."""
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
        """Widens one stage at a time, so that no second copy of the weights has to be kept."""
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
        """The stages whose outputs spare `others` everything that they have in common with this encoder."""
        depths: set[int] = set()
        for other in others:
            if other.compiled == self.compiled and (common := common_length(self.stages, other.stages)):
                depths |= {common, *(tap for tap in other.taps if tap < common)}
        return depths


def channels_last(images: Tensor) -> Tensor:
    """Always a copy, so that compiled code meets the same strides whatever the images were a view of."""
    return images.clone(memory_format=torch.channels_last)
