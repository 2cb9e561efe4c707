"""Predicts the test studies with every fold's EMA weights."""

import argparse
import csv
import os
from pathlib import Path

import numpy as np
import torch
from src.config import ROOT, TARGETS, load_config
from src.data import KneeDataset
from src.models.net import BagNet
from torch.utils.data import DataLoader


def load_model(path, device):
    checkpoint = torch.load(path, map_location="cpu")
    model = BagNet(checkpoint["config"])
    model.load_state_dict({k: v for k, v in checkpoint["ema"].items() if not k.startswith("plane_head.")})
    return model.to(device).eval()


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    models = {path.stem: load_model(path, device) for path in sorted(ROOT.glob("weights/fold*.pt"))}
    dataset = KneeDataset(args.data, load_config())
    workers = min(4, os.cpu_count())
    tables = {name: [] for name in models}
    for study in DataLoader(dataset, batch_size=None, num_workers=workers, pin_memory=device == "cuda"):
        study = [tensor.to(device, non_blocking=True) for tensor in study]
        with torch.autocast(device, enabled=device == "cuda"):
            for name, model in models.items():
                tables[name].append(model(*study).float().sigmoid().tolist())
    tables["submission"] = np.mean(list(tables.values()), axis=0).tolist()
    args.out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        with (args.out / f"{name}.csv").open("w", newline="") as file:
            rows = ([uid, *row] for uid, row in zip(dataset.uids, table, strict=True))
            csv.writer(file).writerows([["StudyInstanceUID", *TARGETS], *rows])


if __name__ == "__main__":
    main()
