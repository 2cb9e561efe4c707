"""Projects with a synthetic OOF bank."""

import json

import numpy as np
import yaml
from click.testing import CliRunner
from scipy.stats import rankdata

from benchmarks.bank_project import bank_project as bank_project
from benchmarks.bank_project import write_yaml as write_yaml
from kneec.cli import kneec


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


def make_specialist(catalog, family, findings):
    """Declares the family's findings, and takes the other findings' columns out of its table."""
    edit_family(catalog, family, findings=list(findings))
    path = catalog.parent / f"oof/{family}.csv"
    rows = [line.split(",") for line in path.read_text().splitlines()]
    kept = [0, *map(rows[0].index, findings), *range(13, len(rows[0]))]
    path.write_text("".join(",".join(row[column] for column in kept) + "\n" for row in rows))


def plain_values(path):
    """The twelve findings of a synthetic table, read without kneec."""
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 13))


def run(*arguments):
    return CliRunner().invoke(kneec, list(map(str, arguments)), catch_exceptions=False)


def run_json(*arguments):
    result = run(*arguments, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(*arguments, exit_code=2):
    result = run(*arguments)
    assert result.exit_code == exit_code, result.output
    return result.stderr


def write_spec(folder, name, families, reducer="prob", **keys):
    return write_yaml(folder / f"{name}.yaml", families=families, reducer=reducer, **keys)


def set_values(path, values):
    """Replaces the twelve findings of a synthetic table."""
    cells = np.asarray(values).tolist()
    edit_rows(path, lambda rows: [[r[0], *map(repr, v), *r[13:]] for r, v in zip(rows, cells, strict=True)])


def plain_folds(folder):
    return np.loadtxt(folder / "folds.csv", delimiter=",", skiprows=1, usecols=1).astype(int)


def plain_primary(folder, scores, rows=slice(None), references=("gpt", "opus")):
    """The primary score by the rank-sum formula, without kneec."""
    aucs = []
    for name in references:
        for labels, column in zip(
            plain_values(folder / f"labels/{name}.csv")[rows].T, scores[rows].T, strict=True
        ):
            ranks, positive = rankdata(column[labels != 0.5]), labels[labels != 0.5] > 0.5
            count = positive.sum()
            aucs.append((ranks[positive].sum() - count * (count + 1) / 2) / count / (~positive).sum())
    return np.mean(aucs)
