"""Precomputes an attention layer's relative-position bias, which depends only on its weights."""

from typing import Any

from timm.layers.pos_embed_rel import RelPosMlp
from timm.models.maxxvit import Attention2d, AttentionCl
from torch import Tensor, nn
from torch.nn import functional

_ALIGNMENT = 16
"""Rows are padded to a multiple of this, or the T4's fused attention would copy the bias on every call."""


class FixedBias(nn.Module):
    """A precomputed position bias, with the interface of timm's relative-position modules."""

    table: Tensor

    def __init__(self, bias: Tensor) -> None:
        super().__init__()
        padding = -bias.shape[-1] % _ALIGNMENT
        self.register_buffer("table", functional.pad(bias, (0, padding)) if padding else bias)

    def get_bias(self) -> Tensor:
        return self.table[..., : self.table.shape[-2]]

    def forward(self, scores: Tensor, shared_rel_pos: None = None) -> Tensor:
        return scores + self.get_bias()


def _spread(positions: Any) -> Tensor:
    """Expands timm's bias for each relative offset into the full table, without a transposing copy."""
    index, positions.relative_position_index = positions.relative_position_index, None
    offsets = positions.get_bias().flatten(2)
    bias: Tensor = offsets.gather(2, index.expand(*offsets.shape[:2], -1))
    return bias.view(1, -1, positions.window_area, positions.window_area)


def rewrite(attention: nn.Module) -> nn.Module:
    if (type(attention) is Attention2d or type(attention) is AttentionCl) and attention.rel_pos is not None:
        positions = attention.rel_pos
        direct = type(positions) is RelPosMlp and not positions.prefix_tokens
        attention.rel_pos = FixedBias(_spread(positions) if direct else positions.get_bias().contiguous())
    return attention
