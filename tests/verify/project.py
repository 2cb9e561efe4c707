"""A project of tiny linear models, whose tables are written by a script of its own in numpy."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from safetensors.numpy import save_file

from kneec_runtime.engine.samples import choose_studies
from kneec_runtime.inputs.reader import StudyReader
from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.plan import Plan, StackInput, Task
from kneec_runtime.plan.plan import VerifySample
from tests.support.scenes import COMPETITION, groups
from tests.support.small_catalog import command

FINDINGS, FOLDS, WINDOWS = list(COMPETITION.findings), 3, 3
INPUT = {"recipe": "stack", "slices": [3, 1, 1, 1, 1], "span": [0.3, 0.7], "crop_mm": 140, "size": 32}
FAMILY = {"input": "tiny", "model": "net.py:build", "windows": WINDOWS, "source": "mine", "folds": FOLDS}
FAMILY["seconds_per_study"] = 0.01
NET = """\
from torch import nn


class Net(nn.Linear):
    def forward(self, batch):
        cells = nn.functional.avg_pool2d(batch.volume[:, :3] / 255, 8).flatten(1)
        logits = super().forward(cells) + 0.2 * batch.images.shape[1]
        return logits.sigmoid() if self.squashes else logits


def build(context):
    net = Net(48, len(context.findings))
    net.squashes = context.options.get("squashes", False)
    return net
"""


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def percentiles(values):
    return (values.argsort(axis=0).argsort(axis=0) + 1) / len(values)


@dataclass(frozen=True)
class Studies:
    """Phantoms, with the pixels that a competitor's script would read."""

    folder: Path
    train: list
    test: list
    pixels: dict
    """By crop in millimetres, and then by study."""
    sides: dict

    @classmethod
    def create(cls, folder):
        train = list(write_phantoms(folder, COMPETITION, 24, split="train", scale=0.1))
        test = list(write_phantoms(folder, COMPETITION, 5, split="test", scale=0.1))
        listed = [*list_studies(folder, COMPETITION, "train"), *list_studies(folder, COMPETITION, "test")]
        crops = (140, 130)
        with StudyReader(groups(*(StackInput(**INPUT | {"crop_mm": crop}) for crop in crops))) as reader:
            volumes = {study.uid: list(reader.read(study).volumes.values()) for study in listed}
        pixels = {
            crop: {s: v[i].pixels[:3] / 255 for s, v in volumes.items()} for i, crop in enumerate(crops)
        }
        everything = Task(
            kind="verify", samples=(VerifySample(members=(), candidates=(*train, *test), count=len(volumes)),)
        )
        _, sides = choose_studies(folder, Plan.model_construct(competition=COMPETITION, task=everything))
        return cls(folder, train, test, pixels, sides)

    def cells(self, uids, crop=140, edit=lambda uid, pixels: pixels):
        pixels = np.stack([edit(uid, self.pixels[crop][uid]) for uid in uids])
        return pixels.reshape(-1, 3, 4, 8, 4, 8).mean(axis=(3, 5)).reshape(len(uids), -1)


class Project:
    def __init__(self, root, studies):
        self.root, self.studies, self.families, self.weights = root, studies, {}, {}
        self.folds = np.arange(len(studies.train)) % FOLDS
        self._rng = np.random.default_rng(0)
        (root / "weights").mkdir()
        (root / "net.py").write_text(NET)
        self.write("folds.csv", np.empty((len(self.folds), 0)), [], folds=self.folds)

    def new_weights(self, outputs=12, spread=1.5):
        """One set for each fold, whose logits have this standard deviation over the studies."""
        cells, sets = self.studies.cells(self.studies.train), []
        for _ in range(FOLDS):
            weight = self._rng.normal(size=(outputs, cells.shape[1]))
            weight *= spread / (cells @ weight.T).std(axis=0)[:, None]
            bias = self._rng.normal(size=outputs) - cells.mean(axis=0) @ weight.T
            sets.append({"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)})
        return sets

    def family(self, name, weights=None, saved=None, **keys):
        """Saves its checkpoints, which hold `saved` if that is given, and declares it."""
        self.weights[name] = weights = weights or self.new_weights()
        for fold, state in enumerate(saved or weights):
            save_file(state, self.root / "weights" / f"{name}{fold}.safetensors")
        entry = FAMILY | {"checkpoints": f"{name}{{fold}}.safetensors", "oof": f"{name}.csv"}
        self.families[name] = entry
        self.edit(name, **keys)
        return weights

    def edit(self, name, **keys):
        """A key that is None is taken out."""
        self.families[name] = {k: v for k, v in (self.families[name] | keys).items() if v is not None}
        catalog = {"inputs": {"tiny": INPUT}, "sources": {"mine": {"local": "weights"}}}
        text = json.dumps(catalog | {"families": self.families, "study_folds": "folds.csv"}, indent=1)
        (self.root / "catalog.yaml").write_text(text)
        self.spec()

    def spec(self, **keys):
        spec = {"families": list(self.families), "reducer": "prob"} | keys
        (self.root / "entry.yaml").write_text(yaml.safe_dump(spec))

    def logits(self, weights, uids, windows=WINDOWS, **reading):
        """[member, study, finding]"""
        cells = self.studies.cells(uids, **reading)
        return np.stack([cells @ state["weight"].T + state["bias"] + 0.2 * windows for state in weights])

    def held_out(self, weights, shift=0, **options):
        """The logits of each training study, by the member of its fold."""
        logits = self.logits(weights, self.studies.train, **options)
        return logits[(self.folds + shift) % FOLDS, np.arange(len(self.folds))]

    def write(self, file, values, header=FINDINGS, uids=None, folds=None):
        columns = [uids or self.studies.train, *values.T.tolist(), *([] if folds is None else [folds])]
        with (self.root / file).open("w", newline="") as table:
            names = ["StudyInstanceUID", *header, *([] if folds is None else ["fold"])]
            csv.writer(table).writerows([names, *zip(*columns, strict=True)])
        return self.root / file

    def sound_family(self, name, **keys):
        self.write(f"{name}.csv", sigmoid(self.held_out(self.family(name, **keys))))

    def verify(self, *options):
        arguments = ("--data", self.studies.folder, "--devices", "cpu", *options)
        return command("verify", self.root / "entry.yaml", *arguments)

    def report(self, *options):
        """The results by name."""
        result = self.verify("--format", "json", *options)
        assert result.stdout, result.stderr
        report = json.loads(result.stdout)
        assert result.exit_code == (0 if report["passed"] else 1)
        return {each["name"]: each for each in report["results"]}

    def status(self):
        """What `kneec plan` says of each family: True, or else its reason."""
        shown = json.loads(command("plan", self.root / "entry.yaml", "--format", "json").stdout)
        return {name: each["verified"] or each["reason"] for name, each in shown["verification"].items()}


def causes(result):
    return [cause["kind"] for cause in result["causes"]]
