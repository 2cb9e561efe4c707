"""A project of phantom training studies and built-in families, for the benchmarks of an OOF run."""

from benchmarks.bank_project import write_yaml
from kneec.base.writing import write_file
from kneec.spec.spec import load_spec
from kneec.workflows.run.local import run
from kneec.workflows.run.oof import save_oof
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.local.phantom import write_phantoms


def phantom_project(folder, inputs, families, *, studies, folds):
    """A spec of all the families, which have no weights yet, and the fold of each study in `data`."""
    common = {"source": "mine", "folds": folds, "trained_on": "folds.csv"}
    write_yaml(
        folder / "catalog.yaml",
        inputs=inputs,
        sources={"mine": {"local": "weights"}},
        families={
            name: keys | common | {"checkpoints": f"{name}_{{fold}}.pt", "oof": f"oof/{name}.csv"}
            for name, keys in families.items()
        },
        references={"planted": "data/train.csv"},
        study_folds="folds.csv",
    )
    spec = load_spec(write_yaml(folder / "whole.yaml", families=list(families), reducer="prob"))
    competition = spec.catalog.competition
    labels = write_phantoms(folder / "data", competition, studies, split="train", scale=0.2, plant=True)
    fold_of = {study: index % folds for index, study in enumerate(labels)}
    rows = [(competition.columns.study, "fold"), *fold_of.items()]
    write_file(folder / "folds.csv", "".join(f"{study},{fold}\n" for study, fold in rows))
    (folder / "weights").mkdir()
    return spec, fold_of


def run_oof(spec, *, every_count=True, devices="cpu"):
    """What `kneec run SPEC --data data --oof --force` does. Returns the receipt."""
    folder, plan = spec.path.parent, task_plan(spec, "oof", every_count=every_count)
    output = folder / f"run-{every_count}"
    receipt = run(spec, folder / "data", output, plan=plan, devices=devices, listener=lambda line: None)
    save_oof(spec, output, force=True)
    return receipt
