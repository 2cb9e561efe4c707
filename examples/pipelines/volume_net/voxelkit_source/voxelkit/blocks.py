from torch import nn


class DownBlock(nn.Module):
    """A residual block that halves all three axes."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.down = nn.Conv3d(inputs, outputs, 3, stride=2, padding=1)
        self.body = nn.Sequential(
            nn.GroupNorm(4, outputs), nn.SiLU(), nn.Conv3d(outputs, outputs, 3, padding=1)
        )

    def forward(self, volumes):
        volumes = self.down(volumes)
        return volumes + self.body(volumes)
