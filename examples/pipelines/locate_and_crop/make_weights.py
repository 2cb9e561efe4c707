"""Stands in for training: one step for each of the three networks, on seeded noise."""

from pathlib import Path

import torch
from src.data import CONFIG
from src.models import CropClassifier, Localiser
from timm.utils import ModelEmaV3

LIGAMENTS, MENISCI = ["ACL", "MCL"], ["Medial Meniscus", "Lateral Meniscus"]
OTHERS = ["Medial OA", "Lateral OA", "PF OA", "Effusion", "Synovitis", "Baker's", "Contusion", "Fracture"]
TARGETS = {"generalist": LIGAMENTS + MENISCI + OTHERS, "menisci": sorted(MENISCI)}


def train(name, model, config, predict):
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # There is only one batch to learn the statistics from.
    output = predict(model)
    ema, optimizer = ModelEmaV3(model), torch.optim.AdamW(model.parameters(), lr=1e-3)
    (output - torch.randn_like(output)).square().mean().backward()
    optimizer.step()
    ema.update(model)
    checkpoint = {"config": config, "model": model.state_dict(), "ema": ema.module.state_dict()}
    torch.save(checkpoint | {"best_score": 0.5, "rng": torch.get_rng_state()}, f"weights/{name}.pth")


Path("weights").mkdir(exist_ok=True)
torch.manual_seed(7)
stacks = torch.nn.functional.interpolate(torch.randn(3, 3, 16, 16), CONFIG["size"], mode="bilinear")
train("localiser", Localiser(CONFIG), CONFIG, lambda model: model.centres(stacks))
for name, targets in TARGETS.items():
    config = CONFIG | {"targets": targets}
    train(name, CropClassifier(config), config, lambda model: model(stacks[None], torch.ones(1, 3)))
