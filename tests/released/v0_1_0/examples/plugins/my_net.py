"""A plug-in model: `model: my_net.py:build` in a family of the catalog.

A tiny network reads every window, and a second one reads a crop of its own from the volume. Each finding
takes its strongest window.
"""

import torch
from torch import Tensor, nn

from kneec_runtime.models.plugin import Batch, Context


def _encoder(channels: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, width, 5, stride=4, padding=2),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
    )


class MyNet(nn.Module):
    def __init__(self, context: Context) -> None:
        super().__init__()
        width, findings = context.options.get("width", 16), len(context.findings)
        self.in_batches = context.in_batches
        self.middle = context.slot_sizes[0] // 2
        self.windows = nn.Sequential(_encoder(3, width), nn.Linear(4 * width, findings))
        self.notch = nn.Sequential(_encoder(1, width), nn.Linear(4 * width, findings))

    def forward(self, batch: Batch) -> Tensor:
        scores = self.in_batches(self.windows, batch.images.flatten(0, 1)).unflatten(0, batch.mask.shape)
        strongest = scores.masked_fill(~batch.mask[..., None], -torch.inf).amax(dim=1)

        # The centre of the first slot's middle slice, where the cruciate ligaments are.
        margin = batch.volume.shape[-1] // 4
        crop = batch.volume[:, self.middle, None, margin:-margin, margin:-margin] / 255
        logits: Tensor = strongest + self.notch(crop) * batch.present[:, :1]
        return logits


def build(context: Context) -> nn.Module:
    return MyNet(context)
