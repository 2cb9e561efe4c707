import timm
import torch
from torch import nn

from ..config import TARGETS
from .pooling import QueryPooling

CHUNK = 32


class BagNet(nn.Module):
    def __init__(self, config):
        super().__init__()
        dim = config["dim"]
        self.encoder = timm.create_model(config["encoder"], pretrained=False, num_classes=0)
        self.project = nn.Linear(self.encoder.num_features, dim)
        self.position = nn.Sequential(nn.Linear(1, dim), nn.GELU(), nn.Linear(dim, dim))
        self.plane = nn.Embedding(3, dim)
        self.norm = nn.LayerNorm(dim)
        self.pooling = QueryPooling(dim, len(TARGETS))

    def tokens(self, windows):
        """[windows, places in the feature map, dim]"""
        maps = [self.encoder.forward_features(chunk.float() / 127.5 - 1) for chunk in windows.split(CHUNK)]
        return self.project(torch.cat(maps).flatten(2).transpose(1, 2))

    def forward(self, windows, positions, planes):
        where = self.position(positions[:, None] / 50) + self.plane(planes)
        return self.pooling(self.norm(self.tokens(windows) + where[:, None]).flatten(0, 1))
