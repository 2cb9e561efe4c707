"""Locates the joint in batches of studies, and gives the crops to the generalist and the specialist."""

import csv
from argparse import ArgumentParser
from collections import defaultdict
from functools import partial
from pathlib import Path

import torch
from src.data import CONFIG, read_stacks
from src.models import CropClassifier, Localiser

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def restore(network, name):
    saved = torch.load(f"weights/{name}.pth", map_location=DEVICE)
    model = network(saved["config"]).to(DEVICE).eval().requires_grad_(False)
    model.load_state_dict(saved["ema"])
    return model, saved["config"].get("targets")


def collate(data, studies):
    uids = [uid for uid, _ in studies]
    arrays = [read_stacks(data / "test_series" / uid, rows, CONFIG) for uid, rows in studies]
    return uids, torch.utils.data.default_collate(arrays)


def predict(data):
    """For each classifier, the rows of its table."""
    studies = defaultdict(list)
    for row in csv.DictReader((data / "test_series.csv").read_text().splitlines()):
        studies[row["StudyInstanceUID"]].append(row)
    loader = torch.utils.data.DataLoader(
        list(studies.items()), batch_size=2, num_workers=2, collate_fn=partial(collate, data)
    )
    localiser, _ = restore(Localiser, "localiser")
    classifiers = {name: restore(CropClassifier, name) for name in ("generalist", "menisci")}
    tables = {name: [["StudyInstanceUID", *targets]] for name, (_, targets) in classifiers.items()}
    for uids, batch in loader:
        stacks, mask = batch["stacks"].to(DEVICE), batch["mask"].to(DEVICE)
        crops = localiser.crop(stacks.flatten(0, 1)).unflatten(0, mask.shape)
        for name, (model, _) in classifiers.items():
            scores = model(crops, mask).sigmoid().tolist()
            tables[name] += [[uid, *row] for uid, row in zip(uids, scores, strict=True)]
    return tables


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    for option in ("--data", "--out"):
        parser.add_argument(option, type=Path, required=True)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name, rows in predict(options.data).items():
        (options.out / f"{name}.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
