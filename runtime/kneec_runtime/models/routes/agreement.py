"""The windows on which a faster form of an encoder is compared with its plain fp32 form."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from kneec_runtime.models.device import Device
from kneec_runtime.models.images import seeded_windows

TOLERANCE = {"fp32": 1e-3, "fp16": 5e-2}
"""The error allowed, as a share of the length of an image's features. Rounding stays far below it."""
OUTPUT_TOLERANCE = {"fp32": 2e-4, "fp16": 2e-2}
"""The error allowed in any value that a whole model returns, as a share of the largest, or of 1."""
_SMALLEST_SCALE = 0.1
"""A blank window's features can be near zero, so its error is measured against this share of the longest."""


def probe_windows(size: int, device: Device) -> Tensor:
    """A seeded, a blank and a saturated uint8 window. fp16 can be sound on the first and fail on the others.

    A CPU in fp32 has no such rounding to find and takes a second for a large window, so there the three are
    bands of one window.
    """
    seeded = seeded_windows(1, size)
    windows = torch.cat([seeded, torch.zeros_like(seeded), torch.full_like(seeded, 255)])
    if device.half or device.batch_size(size) >= len(windows):
        return windows
    bands = [window.tensor_split(len(windows), dim=1)[index] for index, window in enumerate(windows)]
    return torch.cat(bands, dim=1)[None]


@dataclass(frozen=True)
class AgreementProbe:
    images: Tensor
    expected: Any
    """The plain form's output: a tensor with a row for each image, or a list or dictionary of them."""

    def error(self, found: Any) -> float:
        """The largest relative error of any image in any output; infinite for an overflow or other shapes."""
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
    """Compares what a whole model returned, in any containers. Whole numbers must be equal."""
    given, wanted = (list(map(torch.as_tensor, tree_leaves(output))) for output in (found, expected))
    if [tensor.shape for tensor in given] != [tensor.shape for tensor in wanted]:
        return False
    return all(
        torch.equal(one, other)
        if not other.is_floating_point() or not other.numel()
        else (one.float() - other).abs().max() <= OUTPUT_TOLERANCE[precision] * other.abs().max().clamp(min=1)
        for one, other in zip(given, wanted, strict=True)
    )
