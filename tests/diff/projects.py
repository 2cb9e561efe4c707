"""A small project as plain values, which a test edits and then compares with the original."""

import copy
import errno
import os
from dataclasses import dataclass, field
from pathlib import Path

import click
import yaml

from kneec.diff.compare import compare
from kneec.diff.sides import read_side
from kneec.diff.views.text import render_text
from kneec.spec.catalog import load_catalog
from kneec.spec.lock_schema import Lock, LockedFamily, Pin, geometry_of, model_digest
from kneec_runtime.plan import digest

CATALOG = yaml.safe_load("""
inputs:
  stack64: {recipe: stack, slices: [18, 14, 12, 8, 12], span: [0.02, 0.98], crop_mm: 140, size: 336}
  stack80: {recipe: stack, slices: [22, 18, 15, 10, 15], span: [0.02, 0.98], crop_mm: 140, size: 336}
  slots12: {recipe: slots, slices: 12, span: [0.2, 0.8], crop_mm: 130, size: 336}
  crop: {recipe: "crop.py:read", slices: [8, 8], size: 224}
sources:
  mine: {local: weights}
  public: {dataset: kneec-tests/weights}
families:
  coupled64: {input: stack64, encoder: coatnet_rmlp_2_rw_384, resolution: 384, head: window_attention,
              windows: 62, source: mine, checkpoints: "coupled64_f{fold}.pt", folds: 5}
  coupled64_seed2: {like: coupled64, checkpoints: "seed2_f{fold}.pt"}
  gated80: {input: stack80, encoder: coatnet_rmlp_2_rw_384, resolution: 384, head: gated_attention,
            windows: 78, source: mine, checkpoints: "gated80_f{fold}.pt", folds: 5}
  dino_base: {input: slots12, encoder: vit_small_patch14_dinov2, head: slot_attention,
              source: public, checkpoints: "dino_f{fold}.pt", folds: 5}
  own: {input: crop, model: "net.py:build", seconds_per_study: 0.5, source: mine, checkpoints: [a.pt, b.pt]}
""")
PAIR = ["gated80", "coupled64"]
PLUGINS = {
    "net.py": "def build(findings):\n    return 1\n\n\nother = build\n",
    "crop.py": "def read(study):\n    return 1\n\n\nother = read\n",
    "sizes.json": "[1]",
}


@dataclass
class Project:
    """Also the `Files` that its spec is read from."""

    spec: dict
    catalog: dict = field(default_factory=lambda: copy.deepcopy(CATALOG))
    others: dict = field(default_factory=PLUGINS.copy)

    def texts(self):
        values = {"spec.yaml": self.spec, "catalog.yaml": self.catalog}
        dumper = yaml.CSafeDumper
        return {
            name: yaml.dump(v, Dumper=dumper, sort_keys=False) for name, v in values.items()
        } | self.others

    def read(self, path):
        if (text := self.texts().get(os.path.relpath(path))) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        return text.encode()

    def entries(self, folder):
        return dict.fromkeys(self.texts(), False) if folder == Path.cwd() else {}

    def label(self, path):
        return path.as_posix()

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.texts().items():
            (folder / name).write_text(text, encoding="utf-8")
        return folder / "spec.yaml"

    def edited(self, edits):
        """Keys are dotted, and start in the spec unless they start with `catalog.`. None takes one out."""
        new = copy.deepcopy(self)
        for dotted, value in edits.items():
            *steps, last = dotted.removeprefix("catalog.").split(".")
            holder = new.catalog if dotted.startswith("catalog.") else new.spec
            for step in steps:
                holder = holder.setdefault(step, {})
            holder[last] = value
            if value is None:
                del holder[last]
        return new

    def locked(self, contents=lambda file: file):
        """With the lock that checkpoints of these contents would give."""
        new = copy.deepcopy(self)
        new.others.pop("catalog.lock", None)
        catalog = load_catalog("catalog.yaml", new)
        families = {
            name: LockedFamily(
                checkpoints={
                    file: Pin(sha256=digest(contents(file)), size=10**8)
                    for file in (member.checkpoint.file for member in family.members)
                },
                geometry=geometry_of(catalog.groups[family.group].input, family.resolution),
                model=model_digest(family),
            )
            for name, family in catalog.families.items()
        }
        new.others["catalog.lock"] = Lock(families=families).text()
        return new

    def side(self):
        side = read_side(Path("spec.yaml"), self)
        assert side.plan, "\n".join(map(str, side.errors))
        return side


def project(*families, **keys):
    return Project({"name": "knees", "families": list(families or PAIR), "reducer": "prob", **keys})


def diff(old, new):
    return compare(old.side(), new.side())


def said(one):
    """The text as one line, so that a test does not depend on where it wraps."""
    return " ".join(click.unstyle(render_text([one])).split())


def random_project(random):
    """Any roster of the catalog, with weights, findings of their own and a nested blend by chance."""
    names = random.sample(sorted(CATALOG["families"]), random.randint(1, 5))
    inner = [names.pop() for _ in range(random.randrange(len(names)))]
    spec = _random_roster(random, names + ["inner"] * bool(inner))
    if inner:
        spec["blends"] = {"inner": _random_roster(random, inner + random.sample(names, random.randint(0, 1)))}
    if "dino_base" in names and random.random() < 0.5:
        spec["windows"] = {"dino_base": random.randint(1, 9)}
    return Project({"name": "knees", **spec})


def _random_roster(random, names):
    def weights(some):
        return {name: random.randint(1, 9) for name in some}

    roster = {"families": names, "reducer": random.choice(["prob", "rank", "logit"])}
    findings = random.sample(["ACL", "MCL", "Fracture", "Baker's"], random.randint(1, 3))
    optional = {
        "weights": random.choice([weights(names), weights(names), "per_member"]),
        "fold_reducer": random.choice(["prob", "logit"]),
        "per_finding": {f: weights(random.sample(names, random.randint(1, len(names)))) for f in findings},
    }
    return roster | {key: value for key, value in optional.items() if random.random() < 0.6}
