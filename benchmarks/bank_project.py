"""A project with a synthetic OOF bank, which the selection benchmark times and the tests score."""

import yaml

from kneec.base.writing import write_file
from kneec.oof.bank.synthetic import synthetic_bank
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
    for name, text in synthetic_bank(load_catalog(path).competition, names, **{"studies": 200, **options}):
        write_file(folder / name, text)
    return path


def write_yaml(path, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(keys, sort_keys=False))
    return path
