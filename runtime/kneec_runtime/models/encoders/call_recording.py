"""Records how a user's module calls its encoders, by running it on one study.

To save time, each encoder gets only a few of a call's images, and its outputs are repeated to the full
length. The user's arrays cannot be subsampled instead, because the meaning of their axes is unknown.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import isqrt, prod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten

from kneec_runtime.models.device import without_cudnn_benchmark
from kneec_runtime.models.encoders.discovery import EncoderMethod, FoundEncoder, UnsuitableEncoderError
from kneec_runtime.models.encoders.encoder import PlainEncoder
from kneec_runtime.models.encoders.methods import staged
from kneec_runtime.models.routes.agreement import TOLERANCE, AgreementProbe

SUBSAMPLE_SIZE = {"fp32": 2, "fp16": 8}
"""The number of images encoded from each call, by precision. A GPU pads its batches, so it can take more."""


class CallKey(NamedTuple):
    """Identifies the encoder calls that can use the same route."""

    use: Hashable
    """The encoder, its method and arguments, and the layout of the images in memory."""
    shape: tuple[int, ...]
    """The shape of one image."""


def call_key(encoder: FoundEncoder, method: EncoderMethod, images: Tensor) -> CallKey:
    return CallKey((encoder, repr(method), _axis_order(images)), tuple(images.shape[1:]))


def _axis_order(tensor: Tensor) -> tuple[int, ...]:
    """Returns a tensor's axes from outermost to innermost in memory, with axes of length 1 first."""
    inner = sorted(range(1, tensor.ndim), key=lambda axis: (tensor.shape[axis] > 1, -tensor.stride()[axis]))
    return (0, *inner)


@dataclass(frozen=True)
class OutputForm:
    """The containers, dtypes and memory layouts in which the untouched encoder returns its outputs."""

    containers: TreeSpec
    dtypes: tuple[torch.dtype, ...]
    axis_orders: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, output: Any) -> "OutputForm":
        leaves, containers = tree_flatten(output)
        return cls(containers, tuple(leaf.dtype for leaf in leaves), tuple(map(_axis_order, leaves)))

    def join(self, batches: Sequence[Sequence[Tensor]], images: Tensor) -> Any:
        """Joins the batches' outputs, keeping the original encoder's containers, dtypes and layouts."""
        autocast, joined = torch.is_autocast_enabled(images.device.type), []
        for parts, dtype, order in zip(
            zip(*batches, strict=True), self.dtypes, self.axis_orders, strict=True
        ):
            whole = torch.empty_permuted(
                (len(images), *parts[0].shape[1:]),
                order,
                dtype=dtype if autocast else images.dtype,
                device=images.device,
            )
            for rows, part in zip(whole.split([len(part) for part in parts]), parts, strict=True):
                rows.copy_(part)
            joined.append(whole)
        return tree_unflatten(joined, self.containers)


def subsample(images: Tensor, count: int) -> Tensor:
    """Returns at most `count` evenly spaced images."""
    step = max(len(images) // count, 1)
    return images[step // 2 :: step][:count].clone()


def repeated(outputs: Sequence[Tensor], length: int) -> list[list[Tensor]]:
    """Repeats the outputs for a subsample, to make one batch with `length` rows."""
    rows = torch.arange(length, device=outputs[0].device) % len(outputs[0])
    return [[output.index_select(0, rows) for output in outputs]]


@dataclass
class EncoderCall:
    """A record of the calls of one encoder method on images of one shape."""

    encoder: FoundEncoder
    method: EncoderMethod
    form: OutputForm
    probe_images: Tensor
    """Three fp32 test images: one all at the darkest value, a real one, and one all at the brightest."""
    lengths: list[int] = field(default_factory=list)
    """The number of images in each call."""

    @property
    def resolution(self) -> int:
        """The images' size, as the side of a square with the same number of pixels."""
        return isqrt(prod(self.probe_images.shape[2:]))

    @property
    def pixels(self) -> int:
        return sum(self.lengths) * self.resolution**2

    @property
    def label(self) -> str:
        height, width = self.probe_images.shape[2:]
        return f"{self.encoder.path}.{self.method.name} at {height} x {width}"

    @without_cudnn_benchmark()
    def as_stages(self) -> tuple[PlainEncoder, AgreementProbe]:
        """The method as stages, with its reference output for the test images. Call it without autocast."""
        net, images = self.encoder.plain, self.probe_images
        together = tree_leaves(self.method(net, images))
        plain, alone = staged(net, self.method, images[1:2].clone())
        if AgreementProbe(images[1:2], [output[1:2] for output in together]).error(alone) > TOLERANCE["fp32"]:
            raise UnsuitableEncoderError(f"encoder {self.encoder.path} mixes the images of a batch")
        return plain, AgreementProbe(images, together)


@dataclass
class CallRecorder:
    """A call handler that records each call, and runs the original encoder on `count` of its images."""

    count: int
    calls: dict[CallKey, EncoderCall] = field(default_factory=dict)

    @without_cudnn_benchmark()
    def __call__(self, encoder: FoundEncoder, method: EncoderMethod, images: Tensor) -> Any:
        encoder.require_suitable()
        sample = subsample(images, self.count)
        version = sample._version
        output = method(encoder.plain, sample)
        if sample._version != version:
            raise UnsuitableEncoderError(f"encoder {encoder.path} edits its images in place")
        leaves = tree_leaves(output)
        if not leaves or not all(
            isinstance(leaf, Tensor) and leaf.shape[:1] == sample.shape[:1] for leaf in leaves
        ):
            raise UnsuitableEncoderError(f"encoder {encoder.path} does not return one row for each image")
        form = OutputForm.of(output)
        if (key := call_key(encoder, method, images)) not in self.calls:
            self.calls[key] = EncoderCall(encoder, method, form, _probe_images(images, sample[-1:]))
        self.calls[key].lengths.append(len(images))
        return output if len(sample) == len(images) else form.join(repeated(leaves, len(images)), images)


def _probe_images(images: Tensor, own: Tensor) -> Tensor:
    """Returns `EncoderCall.probe_images`. A blank image would prove little, so noise takes its place."""
    low, high = (limit(images, (0, 2, 3), keepdim=True).float() for limit in (torch.amin, torch.amax))
    high = high.where(high > low, low + 1)
    noise = torch.rand(own.shape, generator=torch.Generator().manual_seed(0)).to(own.device)
    typical = torch.where((own == own[..., :1, :1]).all(), low.lerp(high, noise), own.float())
    return torch.cat(torch.broadcast_tensors(low, typical, high))
