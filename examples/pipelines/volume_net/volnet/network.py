from itertools import pairwise

from torch import nn
from voxelkit.blocks import DownBlock


class VolumeNet(nn.Module):
    def __init__(self, widths, labels=12):
        super().__init__()
        self.blocks = nn.Sequential(*(DownBlock(*pair) for pair in pairwise([1, *widths])))
        self.head = nn.Linear(2 * widths[-1], labels)

    def forward(self, volumes):
        """[study, plane, depth, y, x] to logits. The two planes share the blocks."""
        features = self.blocks(volumes.float().flatten(0, 1)[:, None]).amax((2, 3, 4))
        return self.head(features.view(len(volumes), -1))
