"""A reader follows the five guides in order, saving each file and typing each command as it is shown."""

import csv
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from kneec import load_spec
from kneec.base.files import DATA, DISK
from kneec.base.yaml_document import Document
from kneec.cli import kneec
from kneec.kaggle.waiting import WAITS
from kneec.ledger import read_ledger
from kneec_runtime.local.__main__ import inspect
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.plan import Competition
from tests.support.kaggle_server import CompetitionData, KaggleServer, Machine, write_phantom_data
from tests.support.kaggle_server.data import LABELS
from tests.support.kaggle_server.server import UNSET

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROOT = Path(__file__).parents[2]
GUIDES = ["bring-your-model", "choose-an-ensemble", "review-a-change", "submit", "fit-the-time-limit"]
# Only the size of the built-in model differs from the guides' text.
SMALLER = {"convnext_tiny": "test_convnext", "size: 224": "size: 32"}
REPOSITORY = {
    "configs/base.yaml": "size: 16\n",
    "src/data.py": """
import cv2, numpy as np, pydicom, yaml

def load_study(folder):
    with open("configs/base.yaml") as file:
        size = yaml.safe_load(file)["size"]
    slices = [pydicom.dcmread(min(series.iterdir())).pixel_array for series in sorted(folder.iterdir())]
    return np.stack([cv2.resize(np.float32(one / one.max()), (size, size)) for one in slices])
""",
    "src/net.py": """
from torch import nn

class Net(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.features, self.out = nn.Linear(256, config["width"]), nn.Linear(config["width"], 12)

    def forward(self, images):
        return 10 * self.out(self.features(images.flatten(2)).amax(dim=1))
""",
    "train.py": """
import csv, pathlib, torch
from src.data import load_study
from src.net import Net

pathlib.Path("weights").mkdir()
torch.manual_seed(0)
for name, table, config in [("fold", "oof.csv", {"width": 4}), ("wide", "oof_wide.csv", {"width": 8})]:
    nets = [Net(config) for _ in range(5)]
    for fold, net in enumerate(nets):
        saved = {"model": Net(config).state_dict(), "ema": net.state_dict(), "config": config}
        torch.save(saved, f"weights/{name}{fold}.pt")
    with open(table, "w", newline="") as file:
        csv.writer(file).writerow(["StudyInstanceUID", "fold", *FINDINGS])
        for study, fold in FOLDS:
            images = torch.from_numpy(load_study(pathlib.Path("data/train_series", study)))
            csv.writer(file).writerow([study, fold, *nets[fold](images[None])[0].sigmoid().tolist()])
""",
}


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def guide(name):
    return ROOT / f"docs/guides/{name}.md"


def write_repository(competition, patch):
    """What the reader has before the first guide: code, data, checkpoints and OOF tables."""
    for name, text in REPOSITORY.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    write_phantom_data(Path("data"), competition, hidden=4, train=15, scale=0.1)
    with Path("data/train.csv").open() as file:
        folds = [(row["StudyInstanceUID"], index % 5) for index, row in enumerate(csv.DictReader(file))]
    Path("folds.csv").write_text("StudyInstanceUID,fold\n" + "".join(f"{s},{f}\n" for s, f in folds))
    patch.syspath_prepend(Path.cwd())
    runpy.run_path("train.py", {"FINDINGS": competition.findings, "FOLDS": folds})
    for module in ("src", "src.data", "src.net"):
        del sys.modules[module]
    for arguments in ("init -qb main", "config user.name reader", "config user.email reader@example.com"):
        subprocess.run(["git", *arguments.split()], check=True)


def save(text):
    """Saves a block under the name in its first line, or merges it into that file if it says "add to"."""
    is_addition, name = re.match(r"# (add to )?(\S+)\n", text).groups()
    for large, small in SMALLER.items():
        text = text.replace(large, small)
    if is_addition:
        merged = yaml.safe_load(Path(name).read_text())
        for key, value in yaml.safe_load(text).items():
            merged[key] = merged[key] | value if key in merged else value
        text = yaml.safe_dump(merged)
    Path(name).write_text(text)
    if name == "convnext_only.yaml":  # the reader has trained this family too
        plan = load_spec(name).plan()
        write_stand_ins(plan, {part: Path("weights", part.file) for part in plan.parts})


def execute(command):
    program, *arguments = shlex.split(command)
    if program != "kneec":
        return subprocess.check_output(command, shell=True, text=True)
    result = CliRunner().invoke(kneec, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    return result.stdout


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The reader's folder at the end, and what each command printed."""
    folder, home, mounts = map(tmp_path_factory.mktemp, ("reader", "home", "mounts"))
    competition, printed = Document(DATA / "rsna_knee.yaml", DISK).load(Competition), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_repository(competition, patch)
        # One lane and no process for the lock each save an import of torch.
        patch.setenv("KNEEC_DEVICES", "cpu")
        patch.setattr("kneec.workflows.lock.update.run_job", inspect)
        patch.setattr(WAITS, "first_delay", 0.001)
        patch.setattr(WAITS, "longest_delay", 0.5)
        data = CompetitionData(competition, folder / "data", folder / "data" / LABELS, mounts)
        with KaggleServer(data, Machine()) as kaggle:
            for name in UNSET:
                patch.delenv(name, raising=False)
            for name, value in kaggle.variables(home).items():
                patch.setenv(name, value)
            for language, text in (block for name in GUIDES for block in blocks(guide(name))):
                if language == "console":
                    printed |= {line: execute(line) for line in re.findall(r"^\$ (.*)", text, re.MULTILINE)}
                else:
                    save(text)
        assert kaggle.strays == []
    return folder, printed


def test_the_model_is_verified(followed):
    _, printed = followed
    assert "Verified: my_net." in printed["kneec verify entry.yaml --data data"]
    assert "Verified: my_net." in printed["kneec plan entry.yaml"]


def test_an_ensemble_is_chosen(followed):
    folder, _ = followed
    assert load_spec(folder / "chosen.yaml").plan().cap == 300
    assert "wide_net" in (folder / "report.html").read_text(encoding="utf-8")


def test_each_diff_shows_the_added_family(followed):
    _, printed = followed
    for command in ("entry.yaml both_nets.yaml", "HEAD:entry.yaml entry.yaml", "--base main"):
        shown = printed[f"kneec diff {command}"]
        assert "+ wide_net" in shown and "knock-on effects" in shown and "AUC" in shown


def test_the_entry_is_submitted_once(followed):
    folder, _ = followed
    entries = [entry for entry in read_ledger(folder / "catalog.yaml") if entry.name == "entry"]
    assert [entry.outcome for entry in entries] == ["scored"]


def test_times_are_measured_and_windows_can_be_tuned(followed):
    folder, _ = followed
    assert "measured" in (folder / "profile.yaml").read_text()
    assert (folder / "oof_convnext.windows.npz").exists()
    assert load_spec(folder / "tuned.yaml").plan().cap == 200


def test_every_guide_is_followed():
    assert set(ROOT.glob("docs/guides/*.md")) == set(map(guide, GUIDES))


def test_the_readmes_example_is_that_of_the_guides():
    in_guides = [text for name in GUIDES for _, text in blocks(guide(name))]
    readme = [text for _, text in blocks(ROOT / "README.md")]
    files = [text for text in readme if re.match(r"# [\w.]+\n", text)]
    commands = re.findall(r"^(kneec .*entry\.yaml.*?) +#", "".join(readme), re.MULTILINE)
    assert len(files) == 3 and all(text in in_guides for text in files)
    assert len(commands) == 4 and all(f"$ {command}\n" in "".join(in_guides) for command in commands)
