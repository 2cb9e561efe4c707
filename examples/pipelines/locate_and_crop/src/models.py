import timm
import torch
import torch.nn.functional as F
from torch import nn


def last_feature_map(name, channels):
    return timm.create_model(name, features_only=True, out_indices=[-1], in_chans=channels)


class Localiser(nn.Module):
    """Finds the joint in each stack, as the centre of mass of a heat map."""

    def __init__(self, config):
        super().__init__()
        self.input_size, self.crop_size = config["localiser_size"], config["size"]
        self.backbone = last_feature_map(config["localiser"], channels=1)
        self.heat = nn.Conv2d(self.backbone.feature_info.channels()[0], 1, 1)

    def centres(self, stacks):
        """x and y for each stack, from -1 to 1."""
        small = F.interpolate(stacks.mean(1, keepdim=True), self.input_size, mode="area")
        heat = self.heat(self.backbone(small)[0])[:, 0].float()
        heat = heat.flatten(1).softmax(1).view_as(heat)
        axis = torch.linspace(-1, 1, heat.shape[-1], device=heat.device)
        return torch.stack([heat.sum(1) @ axis, heat.sum(2) @ axis], dim=1)

    def crop(self, stacks):
        """Half the width and height of each stack, around the joint."""
        zoom = 0.5 * torch.eye(2, device=stacks.device).expand(len(stacks), 2, 2)
        theta = torch.cat([zoom, 0.5 * self.centres(stacks)[..., None]], dim=2)
        grid = F.affine_grid(theta, [*stacks.shape[:2], self.crop_size, self.crop_size], align_corners=False)
        return F.grid_sample(stacks, grid, align_corners=False)


class CropClassifier(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.backbone = last_feature_map(config["encoder"], channels=3)
        width = self.backbone.feature_info.channels()[0]
        self.norm = nn.LayerNorm(width)
        self.sequence = nn.GRU(width, 32, batch_first=True, bidirectional=True)
        self.head = nn.Linear(3 * 64, len(config["targets"]))

    def forward(self, crops, mask):
        """`crops` is [study, plane, slice, y, x]. Every three slices make one image."""
        features = self.backbone(crops.reshape(-1, 3, *crops.shape[-2:]))[0].mean((2, 3))
        states, _ = self.sequence(self.norm(features).view(mask.numel(), -1, features.shape[-1]))
        return self.head((states.amax(1).view(*mask.shape, -1) * mask[..., None]).flatten(1))
