"""The interface of a plug-in model: `build(context: Context) -> nn.Module`.

On an input of any arrays, the module takes one study's dictionary of tensors and returns logits [findings].
On an input with `slices`, it takes a `Batch` and returns logits [studies, findings].
A learned step takes a dictionary and returns another.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """A model's input for several studies, along the first axis. The kernel passes one study at a time."""

    images: Tensor
    """float32 [studies, images, 3, resolution, resolution]: the family's windows, resized and normalised."""
    mask: Tensor
    """bool [studies, images]: false for a window of an absent slot, which a model should ignore."""
    volume: Tensor
    """uint8 [studies, slices, size, size]: the recipe's slots one after another, whatever the view."""
    present: Tensor
    """bool [studies, slots]: whether each slot has a series."""

    def to(self, device: Any) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


@dataclass(frozen=True)
class Context:
    """The information that a plug-in's function receives in order to build its model."""

    findings: tuple[str, ...]
    resolution: int
    """The size of the images in a `Batch`, or 0 for a model that takes a dictionary of arrays."""
    slot_sizes: tuple[int, ...]
    """How many of the volume's slices belong to each slot."""
    options: dict[str, Any]
    pretrained: bool
    """Whether to download pretrained weights. It is true only in training, as the kernel has no network."""
    in_batches: Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]
    """`in_batches(encoder, images)` is `encoder(images)`, in equal batches that fit the lane's memory."""
    saved: Mapping[str, Any] = field(default_factory=dict)
    """The values that were saved beside this member's weights. Empty where there is no checkpoint yet."""
    extra_files: Mapping[str, Path] = field(default_factory=dict)
    """The path of each of the family's `extra_files`, by name. Their hashes have already been checked."""
