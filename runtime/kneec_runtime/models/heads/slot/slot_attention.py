"""The `slot_attention` head, in which each finding attends over one window from each slot."""

import torch
from torch import Tensor, nn

from kneec_runtime.models.heads import HeadShape

HIDDEN = 256
MASKED_SCORE = -1e4


class Head(nn.Module):
    """Pools the slots' features with a learned query for each finding, and classifies the result."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        self.proj = nn.Sequential(nn.LayerNorm(shape.width), nn.Linear(shape.width, HIDDEN), nn.GELU())
        self.slot_emb = nn.Parameter(torch.randn(shape.slots, HIDDEN) * 0.02)
        self.query = nn.Parameter(torch.randn(shape.findings, HIDDEN) * 0.02)
        self.out = nn.Linear(HIDDEN, shape.findings)
        self.slot_prior = nn.Parameter(torch.zeros(shape.findings, shape.slots)) if shape.slot_prior else None

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        slots = self.proj(features) + self.slot_emb
        scores = self.query @ slots.mT / HIDDEN**0.5
        if self.slot_prior is not None:
            scores = scores + self.slot_prior
        pooled: Tensor = scores.masked_fill(~mask[:, None], MASKED_SCORE).softmax(dim=-1) @ slots
        return (pooled * self.out.weight).sum(dim=-1) + self.out.bias
