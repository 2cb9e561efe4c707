"""A small project whose weights read the marks that are planted in the phantoms."""

import csv
import json
import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from kneec.ledger import Ledger
from tests.support.kaggle_server.server import USER

SPEC, NAME = "first.yaml", "first"
KERNEL = f"{USER}/{NAME}"
OUTPUT = Path("runs/kaggle/first/v1")

CATALOG = """\
inputs:
  tiny: {recipe: stack, slices: [3, 3, 3, 3, 3], span: [0.2, 0.8], crop_mm: 140, size: 56}
sources:
  mine: {local: weights}
  second: {local: weights}
  third: {local: weights}
families:
  alpha:
    input: tiny
    model: net.py:build
    windows: 3
    source: mine
    checkpoints: alpha_f{fold}.safetensors
    folds: 2
    trained_on: folds.csv
    oof: oof/alpha.csv
  beta: {like: alpha, source: second, checkpoints: "old runs/beta_f{fold}.safetensors"}
  gamma: {like: alpha, source: third, checkpoints: "gamma_f{fold}.safetensors"}
study_folds: folds.csv
"""

NET = """\
from torch import nn


class Net(nn.Linear):
    def forward(self, batch):
        contrast = (batch.volume[:, :3] / 255 - 0.47).abs().mean(1, keepdim=True)
        return super().forward(nn.functional.adaptive_avg_pool2d(contrast, 14).flatten(1))


def build(context):
    return Net(14 * 14, len(context.findings))
"""


def write_project(folder, training_table):
    (folder / "weights" / "old runs").mkdir(parents=True)
    (folder / "catalog.yaml").write_text(CATALOG)
    (folder / "net.py").write_text(NET)
    (folder / SPEC).write_text("families: [alpha]\nreducer: prob\n")
    (folder / "weights" / "notes.txt").write_text("not declared, so never to be uploaded")
    with training_table.open(newline="") as file:
        header, *studies = (row[0] for row in csv.reader(file))
    rows = (f"{study},{index % 2}\n" for index, study in enumerate(studies))
    (folder / "folds.csv").write_text(f"{header},fold\n{''.join(rows)}")
    rng = np.random.default_rng(0)
    for family in ("alpha", "old runs/beta", "gamma"):
        for fold in (0, 1):
            save_file(_mark_reader(rng), folder / "weights" / f"{family}_f{fold}.safetensors")


def _mark_reader(rng):
    """Each finding looks at its own cell of the panel, which has four columns of 30 mm and rows of 36 mm."""
    weight = rng.normal(0, 0.01, (12, 14, 14))
    for finding in range(12):
        row, column = (3, 6, 10)[finding // 4], 2 + 3 * (finding % 4)
        weight[finding, row, column] = 8
    return {"weight": weight.reshape(12, -1).astype(np.float32), "bias": np.full(12, -1, np.float32)}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def write_spec(name, families="alpha", more=""):
    Path(f"{name}.yaml").write_text(f"families: [{families}]\nreducer: prob\n{more}")
    return f"{name}.yaml"


def weights(pattern):
    """Local checkpoints, as the files of a source."""
    paths = sorted(Path("weights").glob(pattern))
    return {path.relative_to("weights").as_posix(): path.read_bytes() for path in paths}


def use_source(place, name="mine"):
    edit("catalog.yaml", f"{name}: {{local: weights}}", f"{name}: {{{place}}}")


def editing_receipt(change):
    """For `server.kernels.edit`."""

    def edited(run):
        change(receipt := json.loads(run.files["receipt.json"]))
        return replace(run, files={**run.files, "receipt.json": json.dumps(receipt).encode()})

    return edited


def suggested(text, command):
    """The arguments of the first `kneec COMMAND ...` that a message quotes."""
    return re.search(f"`kneec ({command} [^`]*)`", text)[1]


def make_pushes_older(minutes):
    ledger = Ledger("catalog.yaml")
    for entry in ledger.entries():
        ledger.update(entry, pushed=entry.pushed - timedelta(minutes=minutes))
