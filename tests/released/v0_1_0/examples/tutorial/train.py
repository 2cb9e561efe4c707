"""Trains five folds of both families on the kernel's own pixels."""

import csv
import sys
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader

from kneec_runtime.training import StudyDataset, build_network, read_plan

EPOCHS = int(sys.argv[1])
plan = read_plan("build/both-families/plan.json")
with Path("tutorial/folds.csv").open() as file:
    folds = {row["StudyInstanceUID"]: int(row["fold"]) for row in csv.DictReader(file)}


def train(family, fold):
    studies = [uid for uid in folds if folds[uid] != fold]
    examples = list(StudyDataset(plan, family, "data", studies=studies, cache="data/cache"))
    loader = DataLoader(examples, batch_size=8, shuffle=True)
    torch.manual_seed(fold)
    network = build_network(plan, family)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for batch, labels in loader:
            loss = binary_cross_entropy_with_logits(network(batch), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    print(f"{family}, fold {fold}: loss {loss.item():.3f}")
    return network.state_dict()


Path("weights").mkdir(exist_ok=True)
for fold in range(5):
    torch.save(train("resnet", fold), f"weights/resnet_f{fold}.pt")
    # As Lightning saves a compiled model.
    renamed = {f"net._orig_mod.{name}": value for name, value in train("teammate", fold).items()}
    torch.save({"state_dict": renamed, "epoch": EPOCHS}, f"weights/teammate_f{fold}.ckpt")
