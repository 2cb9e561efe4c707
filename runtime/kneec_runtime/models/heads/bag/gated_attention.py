"""Window attention with the sigmoid gate of Ilse, Tomczak and Welling (2018)."""

import torch
from torch import Tensor, nn

from kneec_runtime.models.heads import HeadShape
from kneec_runtime.models.heads.bag import window_attention


class Head(window_attention.Head):
    """Window attention whose hidden layer is multiplied by a learned gate."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__(shape)
        self.gate = nn.Linear(shape.width, window_attention.HIDDEN)

    def hidden(self, windows: Tensor) -> Tensor:
        return super().hidden(windows) * torch.sigmoid(self.gate(windows))
