"""Projects with a synthetic OOF bank."""

import numpy as np
import yaml
from click.testing import CliRunner

from kneec.bank.synthetic import write_synthetic_bank
from kneec.cli import kneec
from kneec.spec.catalog import load_catalog


def bank_project(folder, seconds, *, groups=2, **options):
    """A catalog whose families `f0`, `f1` ... each cost `seconds` a study: 11 minutes for each second."""
    names = [f"f{index}" for index in range(len(seconds))]
    families = {
        name: {
            "input": f"in{index % groups}",
            "encoder": "resnet10t",
            "head": "window_attention",
            "source": "mine",
            "checkpoints": f"{name}_{{fold}}.pt",
            "folds": 5,
            "seconds_per_study": float(seconds[index]) / 5,
            "oof": f"oof/{name}.csv",
        }
        for index, name in enumerate(names)
    }
    stack = {"recipe": "stack", "slices": [6, 4, 4, 2, 4], "span": [0.1, 0.9], "size": 96}
    catalog = {
        "inputs": {f"in{index}": {**stack, "crop_mm": 120 + index} for index in range(groups)},
        "sources": {"mine": {"local": "weights"}},
        "families": families,
        "references": {"gpt": "labels/gpt.csv", "opus": "labels/opus.csv"},
        "study_folds": "folds.csv",
    }
    path = write_yaml(folder / "catalog.yaml", **catalog)
    write_synthetic_bank(folder, load_catalog(path).competition, names, **{"studies": 200, **options})
    return path


def write_yaml(path, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(keys, sort_keys=False))
    return path


def edit_family(catalog, family, **keys):
    """A key given as None is taken out."""
    content = yaml.safe_load(catalog.read_text())
    entry = content["families"].get(family, {}) | keys
    content["families"][family] = {key: value for key, value in entry.items() if value is not None}
    write_yaml(catalog, **content)


def edit_rows(path, change):
    """Rewrites a table with `change(rows)`, where each row below the header is a list of cells."""
    header, *rows = path.read_text().splitlines()
    changed = change([row.split(",") for row in rows])
    path.write_text("\n".join([header, *(",".join(row) for row in changed), ""]))


def plain_values(path):
    """The twelve findings of a synthetic table, read without kneec."""
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 13))


def run(*arguments):
    return CliRunner().invoke(kneec, list(map(str, arguments)), catch_exceptions=False)
