"""Reads studies in a pool of processes, and predicts them four at a time."""

import argparse
import csv
import multiprocessing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from volnet.network import VolumeNet
from volnet.preprocess import load_volumes, read_settings


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def load(job):
    return load_volumes(*job)


def main(data, out):
    sample, series = read_table(data / "sample_submission.csv"), read_table(data / "test_series.csv")
    uids, settings = [row["StudyInstanceUID"] for row in sample], read_settings()
    jobs = [
        (data / "test_series" / uid, [row for row in series if row["StudyInstanceUID"] == uid], settings)
        for uid in uids
    ]
    scores = []
    with multiprocessing.Pool() as pool, torch.no_grad():
        studies = pool.imap(load, jobs)
        saved = torch.load(Path(__file__).parent / "weights" / "best.pt", "cpu", weights_only=False)
        model = torch.nn.DataParallel(VolumeNet(saved["config"].widths)).eval()
        model.load_state_dict(saved["model"])
        model.to("cuda" if torch.cuda.is_available() else "cpu")
        while batch := list(islice(studies, 4)):
            scores += model(torch.from_numpy(np.stack(batch))).sigmoid().tolist()
    out.mkdir(parents=True, exist_ok=True)
    with (out / "best.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(sample[0])
        table.writerows([uid, *row] for uid, row in zip(uids, scores, strict=True))


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="the competition's folder")
    arguments.add_argument("--out", type=Path, required=True, help="where to write best.csv")
    main(**vars(arguments.parse_args()))
