"""A version that kneec 0.1.0 pushed can be followed, submitted and replaced."""

import json
from pathlib import Path

import pytest

from kneec import load_spec
from kneec.kaggle.waiting import WAITS
from kneec.ledger import read_ledger
from tests.support.banks import run
from tests.support.kaggle_server import CompetitionData, KaggleServer, Machine
from tests.support.kaggle_server.machine import Run
from tests.support.kaggle_server.server import UNSET, USER

KINDS = ("competition", "dataset", "kernel", "model")


class Replay(Machine):
    """Gives back what the released kernel wrote, in place of running it again."""

    def __init__(self, folder):
        super().__init__()
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}

    def _execute(self, *arguments):
        return Run(self.files)


@pytest.fixture
def server(project, tmp_path, monkeypatch):
    """Kaggle as the release left it after `kneec push running.yaml`."""
    plan, entry = load_spec("running.yaml").plan(), read_ledger(Path("catalog.yaml"))[-1]
    data = CompetitionData(plan.competition, project / "data", project / "data/labels.csv", tmp_path)
    monkeypatch.setattr(WAITS, "first_delay", 0.001)
    with KaggleServer(data, Replay(project / "on_kaggle")) as kaggle:
        for name in UNSET:
            monkeypatch.delenv(name, raising=False)
        for name, value in kaggle.variables(tmp_path).items():
            monkeypatch.setenv(name, value)
        for mount in plan.mounts:
            reference = f"{USER}/{mount.slug}"
            parts = (part for part in plan.parts if part.mount == mount)
            files = {part.mounted_file: Path("weights", part.file).read_bytes() for part in parts}
            dataset = kaggle.sources.add_dataset(reference, files, private=True)
            dataset.id = int(entry.sources[f"dataset {reference}"].partition("/")[0])
        script = Path("build/running/kernel.py").read_text(encoding="utf-8")
        kaggle.kernels.add_kernel(entry.kernel, kaggle.machine.files, script=script, private=True)
        metadata = json.loads(Path("build/running/kernel-metadata.json").read_bytes())
        kaggle.kernels.versions[0].settings |= {
            "enableInternet": False,
            **{f"{kind}DataSources": metadata[f"{kind}_sources"] for kind in KINDS},
        }
        yield kaggle


def outcome_after(line):
    result = run(*line.split())
    assert result.exit_code == 0, result.output
    entry = read_ledger(Path("catalog.yaml"))[-1]
    return entry.version, entry.outcome


def test_status_passes_its_receipt_and_submit_takes_the_spec_as_unedited(server):
    released = Path("ledger.jsonl").read_bytes()
    assert outcome_after("status running.yaml --wait") == (1, "passed")
    assert Path("runs/kaggle/running/v1/members.npz").read_bytes() == server.machine.files["members.npz"]
    assert outcome_after("submit running.yaml --wait") == (1, "scored")
    assert Path("ledger.jsonl").read_bytes().startswith(released)


def test_push_knows_the_kernel_as_its_own_and_uploads_nothing_again(server):
    assert outcome_after("push running.yaml") == (2, "running")
    assert server.received("CreateDataset") == []
