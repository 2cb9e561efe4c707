"""Stands in for training: seeded weights, saved with the `module.` prefix that `DataParallel` adds."""

from pathlib import Path

import torch
from volnet.network import VolumeNet
from volnet.preprocess import read_settings

torch.manual_seed(3)
settings = read_settings()
model = torch.nn.DataParallel(VolumeNet(settings.widths))
optimizer = torch.optim.Adam(model.parameters())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=20)
path = Path(__file__).parent / "weights" / "best.pt"
path.parent.mkdir(exist_ok=True)
states = {"model": model, "optimizer": optimizer, "schedule": schedule}
torch.save({name: owner.state_dict() for name, owner in states.items()} | {"config": settings}, path)
