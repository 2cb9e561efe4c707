"""Writes phantom studies into data/, where each positive finding leaves a mark, and makes five folds."""

import csv
import sys
from pathlib import Path

import kneec
from kneec_runtime.local.phantom import write_phantoms


def write_table(path, header, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


count = int(sys.argv[1])
competition = kneec.load_catalog("tutorial/catalog.yaml").competition
study = competition.columns.study
train = write_phantoms(Path("data"), competition, count, split="train", scale=0.2, plant=True)
write_table("tutorial/folds.csv", [study, "fold"], ([uid, index % 5] for index, uid in enumerate(train)))
hidden = write_phantoms(Path("data"), competition, count // 4, split="test", scale=0.2, plant=True)
write_table("data/labels.csv", [study, *competition.findings], ([uid, *row] for uid, row in hidden.items()))
