"""A project with a synthetic OOF bank, which the selection benchmark times and the tests score."""

import numpy as np
import yaml

from kneec.base.writing import write_file
from kneec.oof.bank.store import TableStore
from kneec.oof.bank.synthetic import synthetic_bank
from kneec.spec.catalog import load_catalog
from kneec_runtime.plan.layout import counts_file
from kneec_runtime.tables.window_counts import counts_archive


def bank_project(folder, seconds, *, groups=2, slices=(6, 4, 4, 2, 4), **options):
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
    stack = {"recipe": "stack", "slices": list(slices), "span": [0.1, 0.9], "size": 96}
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


def add_window_counts(path, spreads, seed=0):
    """Stores made-up predictions at every window count for the families `f0`, `f1` ... that `spreads` covers.

    A family's spread is the deviation of the logit of one window from that of all. The error at a count is
    what sampling without replacement gives, and is in part the same at all counts.
    """
    catalog, random = load_catalog(path), np.random.default_rng(seed)
    for index, spread in enumerate(spreads):
        table, windows = TableStore(catalog).predictions(f"f{index}"), catalog.families[f"f{index}"].windows
        values, findings = table.values[:, table.covers], np.array(catalog.competition.findings)[table.covers]
        logits = np.log(values.clip(1e-9) / (1 - values).clip(1e-9)).astype(np.float32)
        errors = random.standard_normal((windows, *logits.shape), np.float32)
        by_count = {windows: values}
        for count in range(1, windows):
            size = float(spread * np.sqrt((1 / count - 1 / windows) / 2))
            by_count[count] = 1 / (1 + np.exp(-logits - size * (errors[0] + errors[count])))
        archive = counts_archive(table.studies, table.folds, findings, windows, by_count)
        write_file(counts_file(path.parent / f"oof/f{index}.csv"), archive)


def write_yaml(path, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(keys, sort_keys=False))
    return path
