"""A team's own pipeline of any arrays: a recipe, a learned step and models, each in the team's own files."""

import csv
import importlib.util

import torch
import yaml

from kneec import load_catalog, load_spec
from kneec_runtime.local.phantom import write_phantoms
from tests.support.small_catalog import command

FILES = {
    "team/teamsrc/data.py": """
import numpy as np
import pydicom


def load_study(folder, rows):
    images, planes = [], []
    for row in rows:
        for path in sorted((folder / row["SeriesInstanceUID"]).iterdir())[:2]:
            pixels = pydicom.dcmread(path).pixel_array.astype(np.float32)
            ys, xs = (np.linspace(0, side - 1, 24).astype(int) for side in pixels.shape)
            images.append(pixels[np.ix_(ys, xs)] / pixels.max())
            planes.append(["Sagittal", "Coronal", "Axial"].index(row["Anatomical_Plane"]))
    return np.stack(images)[:, None], planes
""",
    "team/teamsrc/nets.py": """
from torch import nn


class Locator(nn.Module):
    def __init__(self):
        super().__init__()
        self.heat = nn.Conv2d(1, 1, 3, padding=1)

    def crop(self, images):
        top = int(self.heat(images).mean(dim=(0, 1, 3))[:8].argmax())
        return images[..., top : top + 16, 4:20]


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv, self.plane = nn.Conv2d(1, width, 3, bias=False), nn.Embedding(3, width)
        self.out = nn.Linear(width, 12)

    def forward(self, images, planes):
        features = self.conv(images.mul_(2)).relu().amax(dim=(2, 3)) + self.plane(planes)
        return self.out(features.mean(dim=0))
""",
    "team/adapter.py": """
from teamsrc.data import load_study
from teamsrc.nets import Net


def read(study, settings):
    images, planes = load_study(study.folder, study.rows)
    return {"images": images, "planes": planes}


class Adapted(Net):
    def forward(self, arrays):
        return super().forward(arrays.pop("images"), arrays["planes"])


def build(context):
    return Adapted(context.saved.get("config", {"width": 4})["width"])
""",
    "team/locate.py": """
from teamsrc.nets import Locator


class Step(Locator):
    def forward(self, arrays):
        return arrays | {"images": self.crop(arrays["images"])}


class ToVolume(Locator):
    def forward(self, arrays):
        return {"pixels": (self.heat(arrays["images"][:4]).sigmoid()[:, 0] * 255).byte()}


def build(context):
    return Step()


def to_volume(context):
    return ToVolume()
""",
}
STEP = {"from": "theirs", "model": "team/locate.py:build", "source": "mine", "checkpoints": "locator.pt"}
VOLUME_STEP = STEP | {"from": "joint", "model": "team/locate.py:to_volume", "slices": [4], "size": 16}
VOLUME_STEP["checkpoints"] = "second.pt"
MODEL = {"model": "team/adapter.py:build", "source": "mine", "checkpoints": "fold{fold}.pt", "folds": 2}


class Pipeline:
    """`whole` takes the recipe's arrays, and `cropped` takes the learned step's."""

    def __init__(self, path):
        self.path, self.catalog_path, self.spec_path = path, path / "catalog.yaml", path / "specs-team.yaml"
        for name, text in FILES.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(text.lstrip())
        self.inputs = {"theirs": {"recipe": "team/adapter.py:read"}, "joint": dict(STEP)}
        self.families = {"whole": MODEL | {"input": "theirs"}, "cropped": MODEL | {"input": "joint"}}
        self.spec = {"catalog": "catalog.yaml", "families": "all", "reducer": "prob"}
        self.others = {"sources": {"mine": {"local": "weights"}}}
        self.write()

    def write(self):
        self.catalog_path.write_text(
            yaml.safe_dump({"inputs": self.inputs, "families": self.families, **self.others})
        )
        self.spec_path.write_text(yaml.safe_dump(self.spec))
        return self

    def edit(self, file, old, new):
        text = (self.path / file).read_text()
        assert old in text
        (self.path / file).write_text(text.replace(old, new))
        return self

    def modules(self):
        """The team's modules, imported as their own script would, without kneec."""
        modules = []
        for name in ("data", "nets"):
            spec = importlib.util.spec_from_file_location(name, self.path / f"team/teamsrc/{name}.py")
            modules.append(importlib.util.module_from_spec(spec))
            spec.loader.exec_module(modules[-1])
        return modules

    def train(self, seed=0):
        (self.path / "weights").mkdir(exist_ok=True)
        _, nets = self.modules()
        torch.manual_seed(seed)
        for fold in range(2):
            saved = {"model": nets.Net(6).state_dict(), "config": {"width": 6, "img_size": 999}}
            torch.save(saved, self.path / f"weights/fold{fold}.pt")
        return self.train_locator(seed)

    def train_locator(self, seed, file="locator.pt"):
        torch.manual_seed(seed)
        torch.save(self.modules()[1].Locator().state_dict(), self.path / "weights" / file)
        return self

    def write_studies(self, count, split="test"):
        """Returns their folder and their labels."""
        competition = load_catalog(self.catalog_path).competition
        return self.path / "data", write_phantoms(
            self.path / "data", competition, count, split=split, scale=0.1
        )

    def own_arrays(self, uid, split="test"):
        """The study's images, its planes and its cropped images, by the team's code alone."""
        data, nets = self.modules()
        with (self.path / f"data/{split}_series.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["StudyInstanceUID"] == uid]
        images, planes = map(torch.tensor, data.load_study(self.path / f"data/{split}_series" / uid, rows))
        locator = nets.Locator()
        locator.load_state_dict(torch.load(self.path / "weights/locator.pt"))
        return images, planes, locator.crop(images)

    def plan(self):
        return load_spec(self.spec_path).plan()

    def lock(self, *flags):
        return command("lock", self.catalog_path, *flags)
