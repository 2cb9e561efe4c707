"""Rewrites the end of an MBConv block, from its squeeze-excite gate on, as one matrix product.

The gate scales each image's copy of the last convolution's weights, which are far smaller than the feature
maps, and the product is accumulated directly onto the shortcut.
"""

from timm.layers.squeeze_excite import SEModule
from timm.models.maxxvit import MbConvBlock
from torch import Tensor, nn


class GatedBlock(nn.Module):
    """An equivalent of timm's `MbConvBlock` that fuses the gate, the last convolution and the shortcut."""

    def __init__(self, plain: MbConvBlock, se: SEModule) -> None:
        super().__init__()
        self.shortcut = plain.shortcut
        self.expand = nn.Sequential(
            plain.pre_norm, plain.down, plain.conv1_1x1, plain.norm1, plain.conv2_kxk, plain.norm2
        )
        self.gate = nn.Sequential(se.fc1, se.bn, se.act, se.fc2, se.gate)
        self.weight, self.bias = plain.conv3_1x1.weight, plain.conv3_1x1.bias

    def forward(self, maps: Tensor) -> Tensor:
        hidden = self.expand(maps)
        gate = self.gate(hidden.mean((2, 3), keepdim=True)).flatten(1)[:, None]
        pixels, weight = hidden.flatten(2).mT, self.weight.flatten(1)
        if pixels.shape[1] > len(weight):
            weight = weight * gate
        else:
            pixels, weight = pixels * gate, weight.expand(len(maps), -1, -1)
        # Safe in place: a stage's input, which members may share, only ever meets a pooling shortcut.
        total: Tensor = self.shortcut(maps).flatten(2).mT
        total.baddbmm_(pixels, weight.mT)
        if self.bias is not None:
            total += self.bias
        return total.view(len(maps), *hidden.shape[2:], -1).permute(0, 3, 1, 2)


def rewrite(block: nn.Module) -> nn.Module:
    if type(block) is MbConvBlock and type(block.se) is SEModule and not block.se.add_maxpool:
        return GatedBlock(block, block.se)
    return block
