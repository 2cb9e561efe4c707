"""Encodes a study's images for one member after another, and runs the stages that they share only once."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from kneec_runtime.models.batching import Batching
from kneec_runtime.models.encoders.encoder import Encoder, channels_last
from kneec_runtime.models.routes.selection import RouteChoice
from kneec_runtime.plan.routes import KEPT_BYTES_LIMIT


@dataclass(frozen=True)
class RoutedEncoder:
    """An encoder's chosen route, together with its batch size."""

    choice: RouteChoice[Encoder]
    batching: Batching


class ImageBatches:
    """A study's images split into encoder batches, with the cached stage outputs for each batch."""

    def __init__(self, batches: Iterable[tuple[Tensor, int]], member: str | None = None) -> None:
        """`member` names the member whose own code made the images, or is None for a family's windows."""
        copies = [(channels_last(images), count) for images, count in batches]
        self.images, self.counts = [images for images, _ in copies], [count for _, count in copies]
        self.member = member
        self.kept: list[dict[Hashable, Any]] = [{} for _ in copies]
        self.kept_bytes = sum(images.nbytes for images in self.images) if member else 0

    def same_images(self, other: "ImageBatches") -> bool:
        """Whether two sets of batches hold identical images. It synchronises with the device once."""
        mine, theirs = ((each.counts, each.images[0].shape, each.images[0].dtype) for each in (self, other))
        pairs = zip(self.images, other.images, strict=True)
        return mine == theirs and bool(torch.stack([(one == two).all() for one, two in pairs]).all())


class SharedWork:
    """The inputs and stage outputs for one study that earlier members have cached for later ones."""

    def __init__(self) -> None:
        self.batches: list[ImageBatches] = []
        self._inputs: dict[Hashable, Any] = {}

    def once[Value](self, key: Hashable, build: Callable[[], Value]) -> Value:
        """Returns the cached model input for `key`, calling `build` if no member has needed it before."""
        if key not in self._inputs:
            self._inputs[key] = build()
        value: Value = self._inputs[key]
        return value

    def drop_inputs(self) -> None:
        self._inputs.clear()
        self.batches = [batches for batches in self.batches if batches.member]

    @property
    def has_room(self) -> bool:
        return sum(batches.kept_bytes for batches in self.batches) < KEPT_BYTES_LIMIT


class EncodedBatch(NamedTuple):
    """One encoded batch, recorded so that it can be checked for fp16 overflow later."""

    choice: RouteChoice[Encoder]
    total: Tensor
    """The sum of the batch's outputs, on the device. It is finite unless fp16 overflowed."""


@dataclass
class EncoderPass:
    """Runs one member's encoder calls for one study. The check for fp16 overflow is left to the caller."""

    member: str
    shared: SharedWork
    later: Sequence[Encoder] = ()
    """The encoders of the members that have yet to run."""
    half: bool = False
    redo: Collection[int] = ()
    """The indices in `encoded` of the batches that overflowed in an earlier pass, and now run in fp32."""
    encoded: list[EncodedBatch] = field(default_factory=list)
    fp32_batches: int = 0

    def batches_of(self, images: Tensor, routed: RoutedEncoder) -> ImageBatches:
        """Splits images into batches.

        It reuses another member's batches if they are equal and have useful cached outputs.
        """
        own, encoder = ImageBatches(routed.batching.split(images), self.member), routed.choice.forward
        for other in self.shared.batches:
            useful = other.member != self.member and any(key in other.kept[0] for key in encoder.keys)
            if useful and own.same_images(other):
                # Members make their calls in the same order, so the next match will be at the front.
                self.shared.batches.remove(other)
                self.shared.batches.append(other)
                return other
        if encoder.depths_needed_by(self.later) and self.shared.has_room:
            self.shared.batches.append(own)
        return own

    def encode(self, batches: ImageBatches, routed: RoutedEncoder) -> list[list[Tensor]]:
        """Returns the encoder's outputs for each batch, without padding. The caller must not modify them."""
        encoder = routed.choice.forward
        depths = encoder.depths_needed_by(self.later) if batches in self.shared.batches else set()
        # A built-in family's features are small, and keeping them makes a second try nearly free.
        always = set() if batches.member else {len(encoder.stages)}
        results = []
        for images, count, kept in zip(batches.images, batches.counts, batches.kept, strict=True):
            known = len(kept)
            checked = self.half and routed.choice.route != "fp32"
            if not (checked and len(self.encoded) in self.redo):
                output = encoder.run(images, kept, depths | always if self.shared.has_room else always)
            else:
                if encoder not in kept:
                    kept[encoder] = encoder.in_fp32(images)
                    self.fp32_batches += 1
                output = kept[encoder]
            batches.kept_bytes += sum(leaf.nbytes for leaf in tree_leaves(list(kept.values())[known:]))
            results.append([leaf[:count] for leaf in tree_leaves(output)])
            if checked:
                self.encoded.append(EncodedBatch(routed.choice, total_of(results[-1])))
        return results


def total_of(tensors: Sequence[Tensor]) -> Tensor:
    first, *others = (tensor.sum(dtype=torch.float32) for tensor in tensors)
    return sum(others, first)
