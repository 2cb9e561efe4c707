"""Stands in for training: a few steps on seeded noise, saved as the training loop would save them."""

import torch
import torch.nn.functional as F
from src.config import ROOT, TARGETS, load_config
from src.models.net import BagNet
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn


class TrainingNet(BagNet):
    """Training also asks for each window's plane, with a head that inference leaves out."""

    def __init__(self, config):
        super().__init__(config)
        self.plane_head = torch.nn.Linear(config["dim"], 3)

    def forward(self, windows):
        planes = torch.arange(len(windows)) % 3
        logits = super().forward(windows, 30 * torch.randn(len(windows)), planes)
        loss = F.binary_cross_entropy_with_logits(logits, torch.rand(len(TARGETS)))
        return loss + F.cross_entropy(self.plane_head(self.tokens(windows).mean(1)), planes)


def noise(side, size):
    return F.interpolate(255 * torch.rand(1, 3, side, side), size).byte()


def damp_residual_branches(model):
    """A deep network with random weights amplifies rounding errors, as a trained one does not."""
    for block in model.modules():
        if getattr(block, "has_skip", False):
            *_, last = (layer for layer in block.modules() if isinstance(layer, torch.nn.BatchNorm2d))
            torch.nn.init.constant_(last.weight, 0.1)


config = load_config()
(ROOT / "weights").mkdir(exist_ok=True)
for fold in range(config["folds"]):
    torch.manual_seed(fold)
    model = TrainingNet(config)
    damp_residual_branches(model)
    ema = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.9))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    bags = [torch.cat([noise(side, config["size"]) for side in (2, 8, 24, 64)]) for _ in range(2)]
    for bag in bags:
        optimizer.zero_grad()
        model(bag).backward()
        optimizer.step()
        ema.update_parameters(model)
    update_bn(bags, ema)
    weights = {"model": model.state_dict(), "ema": ema.module.state_dict()}
    progress = {"optimizer": optimizer.state_dict(), "epoch": 1, "config": config}
    torch.save(weights | progress, ROOT / "weights" / f"fold{fold}.pt")
