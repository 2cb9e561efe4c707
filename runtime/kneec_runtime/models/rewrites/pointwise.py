"""Rewrites a 1 × 1 convolution as a matrix product, which adds the bias without a second pass."""

from torch import Tensor, nn
from torch.nn import functional


class Pointwise(nn.Conv2d):
    """A 1 × 1 convolution that is computed as a linear layer over the pixels."""

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.permute(0, 2, 3, 1)
        result = functional.linear(pixels.reshape(-1, self.in_channels), self.weight.flatten(1), self.bias)
        return result.view(*pixels.shape[:3], -1).permute(0, 3, 1, 2)


def rewrite(conv: nn.Module) -> nn.Module:
    if type(conv) is nn.Conv2d and conv.bias is not None:
        shape = (conv.kernel_size, conv.stride, conv.padding, conv.groups)
        if shape == ((1, 1), (1, 1), (0, 0), 1):
            conv.__class__ = Pointwise  # keeps the attributes that a timm block may read
    return conv
