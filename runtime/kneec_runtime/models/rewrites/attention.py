"""Rewrites CoAtNet's attention to use the fused kernel, without copying queries, keys and values."""

from timm.models.maxxvit import Attention2d
from torch import Tensor, nn
from torch.nn import functional


class FusedAttention(nn.Module):
    """An equivalent of timm's `Attention2d` for channels-last feature maps."""

    def __init__(self, plain: Attention2d) -> None:
        super().__init__()
        self.qkv, self.rel_pos, self.proj = plain.qkv, plain.rel_pos, plain.proj
        self.heads, self.head_first = plain.num_heads, plain.head_first

    def forward(self, maps: Tensor, shared_rel_pos: None = None) -> Tensor:
        tokens = self.qkv(maps).flatten(2).mT
        if self.head_first:
            parts = tokens.unflatten(2, (self.heads, 3, -1)).permute(3, 0, 2, 1, 4)
        else:
            parts = tokens.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = parts.unbind()
        bias = None if self.rel_pos is None else self.rel_pos.get_bias()
        mixed = functional.scaled_dot_product_attention(query, key, value, attn_mask=bias)
        result: Tensor = self.proj(
            mixed.transpose(1, 2).reshape(len(maps), *maps.shape[2:], -1).permute(0, 3, 1, 2)
        )
        return result


def rewrite(module: nn.Module) -> nn.Module:
    return FusedAttention(module) if type(module) is Attention2d else module
