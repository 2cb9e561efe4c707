"""The `token_attention` head, in which each finding attends over all slices of all slots."""

import torch
from torch import Tensor, nn

from kneec_runtime.models.heads import HeadShape

HIDDEN = 512


def _projection(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, HIDDEN), nn.GELU())


class Head(nn.Module):
    """Classifies each finding from its attended features, combined with the mean of all the slices."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        self.project = _projection(shape.width)
        self.plane = nn.Parameter(torch.randn(shape.slots, HIDDEN) * 0.02)
        self.position = nn.Parameter(torch.randn(shape.windows, HIDDEN) * 0.02)
        self.query = nn.Parameter(torch.randn(shape.findings, HIDDEN) * 0.02)
        self.attn = nn.MultiheadAttention(HIDDEN, 8, batch_first=True)
        self.fuse = _projection(4 * HIDDEN)
        self.weight = nn.Parameter(torch.randn(shape.findings, HIDDEN) * 0.02)
        self.bias = nn.Parameter(torch.zeros(shape.findings))

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        # The public heads were trained on features cached in fp16.
        tokens = self.project(features.half().float()) + (self.plane[:, None] + self.position).flatten(0, 1)
        ignored = ~mask
        ignored[:, 0] &= mask.any(dim=1)
        query = self.query.expand(len(tokens), -1, -1)
        attended = query + self.attn(query, tokens, tokens, key_padding_mask=ignored, need_weights=False)[0]
        shares = mask / mask.sum(dim=1, keepdim=True).clamp(min=1)
        mean = (shares[:, None] @ tokens).expand_as(attended)
        fused: Tensor = self.fuse(
            torch.cat([attended, mean, (attended - mean).abs(), attended * mean], dim=-1)
        )
        return (fused * self.weight).sum(dim=-1) + self.bias
