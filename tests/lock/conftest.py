"""A folder of tiny stand-in checkpoints. The inspection runs in this process, which has torch already."""

import pytest
import torch

from kneec import load_catalog
from kneec_runtime.local.__main__ import inspect
from kneec_runtime.local.stand_ins import write_stand_ins
from tests.support.small_catalog import Folder, command


class Weights(Folder):
    def __init__(self, path):
        super().__init__(path)
        self.content["families"] = {}
        self.weights = path / "weights"
        self.family(checkpoints="net_f{fold}.pt", folds=2).spec()

    def family(self, name="net", **keys):
        return super().family(name, **{"encoder": "test_resnet"} | keys)

    def train(self):
        """Writes every file that the catalog names."""
        catalog, plan = load_catalog(self.catalog_path), self.plan("families: all\nreducer: prob")
        write_stand_ins(plan, {part: catalog.local_file(part) for part in plan.parts})
        self.spec()
        return self

    def retrain(self, file):
        saved = torch.load(self.weights / file)
        saved["model"]["clsb"] += 1
        torch.save(saved, self.weights / file)
        return self

    def lock(self, *flags):
        return command("lock", self.catalog_path, *flags)

    def locked(self, name="net"):
        return load_catalog(self.catalog_path).lock.families.get(name)


@pytest.fixture
def jobs(monkeypatch):
    """The inspections that were asked for."""
    asked = []
    monkeypatch.setattr("kneec.workflows.lock.update.run_job", lambda job: asked.append(job) or inspect(job))
    return asked


@pytest.fixture
def folder(tmp_path, jobs):
    return Weights(tmp_path)
