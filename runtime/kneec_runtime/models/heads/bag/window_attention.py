"""The `window_attention` head, in which each finding attends over all the windows of a study."""

import torch
from torch import Tensor, nn

from kneec_runtime.models.heads import HeadShape

HIDDEN = 256


class Head(nn.Module):
    """Pools the windows' features with attention weights for each finding, and classifies the result."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.width)
        # Public checkpoints number the two layers 0 and 3.
        self.att = nn.ModuleDict(
            {"0": nn.Linear(shape.width, HIDDEN), "3": nn.Linear(HIDDEN, shape.findings)}
        )
        self.clsW = nn.Parameter(torch.randn(shape.findings, shape.width) * 0.02)
        self.clsb = nn.Parameter(torch.zeros(shape.findings))

    def hidden(self, windows: Tensor) -> Tensor:
        return torch.tanh(self.att["0"](windows))

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        windows = self.norm(features)
        scores = self.att["3"](self.hidden(windows)).masked_fill(~mask[..., None], -torch.inf)
        pooled: Tensor = scores.softmax(dim=1).mT @ windows
        return (pooled * self.clsW).sum(dim=-1) + self.clsb
