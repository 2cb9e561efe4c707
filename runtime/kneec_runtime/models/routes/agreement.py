"""Tests whether a faster form of an encoder or model agrees with its unmodified fp32 form."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from kneec_runtime.models.device import Device
from kneec_runtime.models.images import seeded_windows

TOLERANCE = {"fp32": 1e-3, "fp16": 5e-2}
"""The allowed error, relative to the norm of an image's features. Normal rounding stays far below it."""
OUTPUT_TOLERANCE = {"fp32": 2e-4, "fp16": 2e-2}
"""The allowed error in a whole model's outputs, relative to the largest output or to 1 if that is larger."""
_SMALLEST_SCALE = 0.1
"""Errors are measured against at least this fraction of the largest norm, as a norm can be near zero."""


def probe_windows(size: int, device: Device) -> Tensor:
    """Returns three uint8 test windows: random, black and white. fp16 may fail on only the last two.

    An fp32 CPU has no such rounding problems and is slow, so it may get one window with the three as bands.
    """
    seeded = seeded_windows(1, size)
    windows = torch.cat([seeded, torch.zeros_like(seeded), torch.full_like(seeded, 255)])
    if device.half or device.batch_size(size) >= len(windows):
        return windows
    bands = [window.tensor_split(len(windows), dim=1)[index] for index, window in enumerate(windows)]
    return torch.cat(bands, dim=1)[None]


@dataclass(frozen=True)
class AgreementProbe:
    """Test images, with the reference output that a faster form of an encoder must reproduce."""

    images: Tensor
    expected: Any
    """The unmodified encoder's output: a tensor with a row for each image, or a container of such tensors."""

    def error(self, found: Any) -> float:
        """Returns how far an encoder's output is from the expected one, as the worst image's relative error.

        An overflow or a wrong shape gives infinity.
        """
        given, wanted = tree_leaves(found), tree_leaves(self.expected)
        if [tensor.shape for tensor in given] != [tensor.shape for tensor in wanted]:
            return math.inf
        return max(map(_largest_error, given, wanted), default=0.0)


def _largest_error(found: Tensor, expected: Tensor) -> float:
    found, expected = (tensor.reshape(len(tensor), -1).float() for tensor in (found, expected))
    # Where even fp32 is not finite there is nothing to agree with.
    comparable = expected.isfinite().all(dim=1)
    if not comparable.any():
        return 0.0
    found, expected = found[comparable], expected[comparable]
    lengths = expected.norm(dim=1)
    errors = (found - expected).norm(dim=1) / lengths.clamp(min=_SMALLEST_SCALE * lengths.max() + 1e-12)
    return float(errors.max()) if errors.isfinite().all() else math.inf


def is_finite(output: Any) -> bool:
    return all(leaf.isfinite().all() for leaf in tree_leaves(output) if isinstance(leaf, Tensor))


def outputs_agree(found: Any, expected: Any, precision: str) -> bool:
    """Whether two outputs of a whole model match within the tolerance. Integer tensors must be equal."""
    given, wanted = (list(map(torch.as_tensor, tree_leaves(output))) for output in (found, expected))
    if [tensor.shape for tensor in given] != [tensor.shape for tensor in wanted]:
        return False
    return all(
        torch.equal(one, other)
        if not other.is_floating_point() or not other.numel()
        else (one.float() - other).abs().max() <= OUTPUT_TOLERANCE[precision] * other.abs().max().clamp(min=1)
        for one, other in zip(given, wanted, strict=True)
    )
