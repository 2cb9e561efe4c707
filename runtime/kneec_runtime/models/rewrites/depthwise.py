"""Rewrites a 3 × 3 depthwise convolution as nine shifted multiply-adds, for `torch.compile` only.

The compiler cannot fuse cuDNN's kernel with the activations before and after it, so each costs a pass over
the block's widest tensor. It can fuse these multiply-adds with both, but computes the first nine times.
"""

from itertools import product

from timm.layers.conv2d_same import Conv2dSame
from timm.layers.padding import get_same_padding
from torch import Tensor, nn
from torch.nn import functional

_SIDE = 3


class ShiftedSum(nn.Module):
    """A 3 × 3 depthwise convolution, computed as a weighted sum of nine shifted views of its input."""

    taps: Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.stride, self.bias = conv.stride[0], conv.bias
        self.padding = None if type(conv) is Conv2dSame else int(conv.padding[0])
        self.register_buffer("taps", conv.weight[:, 0].permute(1, 2, 0).contiguous())

    def _margins(self, length: int) -> tuple[int, int]:
        total = get_same_padding(length, _SIDE, self.stride, 1) if self.padding is None else 2 * self.padding
        return total // 2, total - total // 2

    def forward(self, maps: Tensor) -> Tensor:
        margins = (0, 0, *self._margins(maps.shape[3]), *self._margins(maps.shape[2]))
        pixels = functional.pad(maps.permute(0, 2, 3, 1), margins)
        rows, columns, step = pixels.shape[1] - _SIDE + 1, pixels.shape[2] - _SIDE + 1, self.stride
        terms = [
            pixels[:, y : y + rows : step, x : x + columns : step].float() * self.taps[y, x]
            for y, x in product(range(_SIDE), repeat=2)
        ]
        total = sum(terms[1:], terms[0] if self.bias is None else terms[0] + self.bias)
        return total.to(maps.dtype).permute(0, 3, 1, 2)


def rewrite(conv: nn.Module) -> nn.Module:
    if type(conv) is not nn.Conv2d and type(conv) is not Conv2dSame:
        return conv
    depthwise = conv.groups == conv.in_channels == conv.out_channels > 1
    regular = (conv.kernel_size, conv.dilation, conv.padding_mode) == ((_SIDE, _SIDE), (1, 1), "zeros")
    square = len(set(conv.stride)) == len(set(conv.padding)) == 1
    return ShiftedSum(conv) if depthwise and regular and square else conv
