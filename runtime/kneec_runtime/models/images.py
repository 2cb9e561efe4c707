"""Converts uint8 slices into the resized, normalised float images that an encoder takes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from kneec_runtime.plan import Feed


class Normalisation(NamedTuple):
    """The per-channel mean and standard deviation that images in [0, 1] are normalised with."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


def default_normalisation(feed: Feed) -> Normalisation:
    if feed == "token":
        return Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
    return Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Preprocessor(nn.Module):
    """Resizes and normalises uint8 windows [N, 3, size, size]."""

    scale: Tensor
    shift: Tensor

    def __init__(self, resolution: int, normalisation: Normalisation) -> None:
        super().__init__()
        self.size = (resolution, resolution)
        mean, std = torch.tensor(normalisation).view(2, 1, -1, 1, 1)
        self.register_buffer("scale", 1 / (255 * std))
        self.register_buffer("shift", -mean / std)

    def forward(self, windows: Tensor) -> Tensor:
        images = windows.float()
        if images.shape[-2:] != self.size:
            images = functional.interpolate(images, self.size, mode="bilinear", align_corners=False)
        return torch.addcmul(self.shift, images, self.scale)


def gather(pixels: Tensor, slices: Tensor, flipped: Tensor | None) -> Tensor:
    """Builds windows [N, 3, size, size] from slice indices [N, 3].

    The windows that `flipped` [N] marks are mirrored.
    """
    windows: Tensor = pixels.index_select(0, slices.flatten()).unflatten(0, slices.shape)
    if flipped is None:
        return windows
    return torch.where(flipped.bool().view(-1, 1, 1, 1), windows.flip(-1), windows)


def seeded_windows(count: int, size: int) -> Tensor:
    """Returns reproducible uint8 test windows.

    They are smooth, since trained encoders never saw white noise.
    """
    coarse = torch.rand(count, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    return (functional.interpolate(coarse, size, mode="bilinear") * 255).to(torch.uint8)
