"""A project with every recipe and head, and its rendered kernel run as Kaggle runs it."""

import csv
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import psutil
import yaml

from kneec.render.kernel import render_kernel
from kneec.spec.spec import load_spec
from kneec_runtime.local.phantom import write_phantoms
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.plan.receipt import Receipt

HERE = Path(__file__).parent
BUILT_IN = ["window", "gated", "window_bag", "slot", "token"]
PATIENCE_SECONDS = 600


def kneec(*arguments, cwd):
    command = [sys.executable, "-m", "kneec", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


class Zoo:
    """`root` holds the catalog, `weights/` and `data/`."""

    def __init__(self, root):
        self.root, self.data, self.weights = root, root / "data", root / "weights"

    @classmethod
    def create(cls, root, studies=4):
        zoo = cls(root)
        shutil.copytree(HERE.parents[1] / "examples/plugins", root, dirs_exist_ok=True)
        shutil.copy(HERE / "zoo.yaml", root / "catalog.yaml")
        plan = zoo.plan("all")
        write_stand_ins(plan, zoo.paths(plan))
        write_phantoms(zoo.data, plan.competition, studies, seed=1, scale=0.15)
        locking = kneec("lock", "catalog.yaml", cwd=root)
        assert locking.returncode == 0, locking.stderr
        return zoo

    def copy(self, root):
        shutil.copytree(self.root, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run-*"))
        return Zoo(root)

    def spec(self, families=("window",), **keys):
        path = self.root / "trial.yaml"
        roster = families if families == "all" else list(families)
        path.write_text(yaml.safe_dump({"families": roster, "reducer": "prob"} | keys))
        return path

    def plan(self, *families, **keys):
        return load_spec(self.spec(*families, **keys)).plan()

    def paths(self, plan):
        return {part: self.weights / part.file for part in plan.parts}

    @contextmanager
    def started(
        self, plan, devices="cpu", competition="competitions/{}", dataset="datasets/tester/{}", **faults
    ):
        """The running kernel. Whatever ends it, no process of its may be left behind."""
        run = Run(Path(tempfile.mkdtemp(prefix="run-", dir=self.root)), plan)
        mounts = {competition.format(plan.competition.slug): self.data}
        mounts |= {dataset.format("knee-weights"): self.weights} if dataset else {}
        for place, folder in mounts.items():
            (run.input / place).parent.mkdir(parents=True, exist_ok=True)
            (run.input / place).symlink_to(folder)
        run.start(faults.pop("python", sys.executable), devices, faults)
        try:
            yield run
            run.status = run.process.wait(PATIENCE_SECONDS)
        finally:
            run.process.kill()
        _, left = psutil.wait_procs(run.survivors(), timeout=20)
        assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE]

    def run(self, plan, *arguments, **options):
        with self.started(plan, *arguments, **options) as run:
            return run


class Run:
    def __init__(self, folder, plan):
        self.folder, self.plan, self.status = folder, plan, None
        self.input, self.output = folder / "input", folder / "working"

    def start(self, python, devices, faults):
        (self.folder / "script.py").write_text(render_kernel(self.plan))
        self.output.mkdir()
        (self.output / "submission.csv").write_text("left by an earlier run")
        environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
        environment |= {
            "PYTHONPATH": str(HERE / "sabotage"),
            "SABOTAGE": json.dumps(faults),
            "SABOTAGE_NOTES": str(self.folder),
            "KNEEC_INPUT": str(self.input),
            "KNEEC_OUTPUT": str(self.output),
            "KNEEC_DEVICES": devices or "",
        }
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [python, "script.py"], cwd=self.folder, env=environment, stdout=log, stderr=log
            )

    def survivors(self):
        return [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(self.folder.resolve())]

    def notes(self, topic):
        path = self.folder / topic
        return path.read_text().splitlines() if path.exists() else []

    def volumes(self, study):
        return pickle.loads((self.folder / f"{study}.volumes").read_bytes())

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @cached_property
    def receipt(self):
        return Receipt.model_validate_json((self.output / "receipt.json").read_bytes())

    @cached_property
    def submission(self):
        """Each study's scores, in the file's order. The run must have succeeded."""
        assert (self.status, self.receipt.status) == (0, "ok"), self.log
        with (self.output / "submission.csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        assert header == ["StudyInstanceUID", *self.plan.competition.findings]
        assert len(rows) == self.receipt.rows == self.receipt.studies
        return {uid: np.array(scores, float) for uid, *scores in rows}

    @cached_property
    def members(self):
        """Each study's probabilities by member."""
        assert self.status == 0, self.log
        with np.load(self.output / "members.npz") as saved:
            by_study = zip(saved["studies"].tolist(), saved["predictions"].swapaxes(0, 1), strict=True)
            return {uid: dict(zip(saved["members"].tolist(), rows, strict=True)) for uid, rows in by_study}

    @property
    def cause(self):
        """Why the run failed, which it must have done cleanly."""
        assert self.status not in (0, None), self.log
        assert not [path for path in self.output.iterdir() if "submission" in path.name]
        assert self.receipt.status == "failed"
        assert self.receipt.error in self.log
        return self.receipt.error
