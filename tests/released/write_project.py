"""Writes `v0_1_0/`, a small project as kneec 0.1.0 stored it. This is a record: the result is not made again.

    git worktree add ../kneec-0.1.0 cad30a8
    python tests/released/write_project.py ../kneec-0.1.0 NEW_FOLDER

Every kneec module comes from that checkout, and so does the stand-in for Kaggle that the specs are pushed to.
Text files stay readable in `project/`. The DICOM files, weights, arrays and kernel scripts go into
`bulk.tar.xz`, where the weights take little room because they repeat one short pattern.
"""

import csv
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import torch
from safetensors.torch import save_file

RELEASE, TARGET = (Path(argument).resolve() for argument in sys.argv[1:])
sys.path[:0] = [str(RELEASE / folder) for folder in ("compiler", "runtime", "templates", ".")]
os.environ |= {"PYTHONPATH": os.pathsep.join(sys.path[:4]), "KNEEC_DEVICES": "cpu"}

from kneec import load_catalog  # noqa: E402
from kneec_runtime.training import StudyDataset, build_network, read_plan  # noqa: E402
from tests.support.kaggle_server import CompetitionData, KaggleServer, Machine  # noqa: E402
from tests.support.kaggle_server.server import UNSET  # noqa: E402

CATALOG = """\
inputs:
  stack: {recipe: stack, slices: [3, 2, 2, 2, 2], span: [0.1, 0.9], crop_mm: 130, size: 32}
  slots: {recipe: slots, slices: 3, span: [0.2, 0.8], crop_mm: 130, size: 32}
  centred: {recipe: my_crop.py:read, slices: [3, 3, 3], size: 32, options: {crop_mm: 120}}
sources:
  mine: {local: weights}
families:
  resnet:
    input: stack
    encoder: test_resnet
    head: window_attention
    windows: 3
    source: mine
    checkpoints: resnet_f{fold}.pt
    folds: 2
    seconds_per_study: 0.01
    trained_on: folds.csv
    oof: oof/resnet.csv
  vit:
    like: resnet
    input: slots
    encoder: test_vit
    head: slot_attention
    windows: 1
    pooling: {Fracture: max}
    checkpoints: vit_f{fold}.safetensors
    oof: oof/vit_f{fold}.csv
  own:
    like: resnet
    input: centred
    model: my_net.py:build
    options: {width: 4}
    checkpoints: own_f{fold}.ckpt
    rename: {net.: ""}
    oof: oof/own.csv
references:
  made_up: data/train.csv
study_folds: folds.csv
"""
SPECS = {
    "scored.yaml": "families: [resnet, vit, own]\nreducer: prob\nweights: {resnet: 2, vit: 1, own: 1}\n",
    "running.yaml": "families: [own, pair]\nreducer: rank\ncap: 400\n"
    "blends:\n  pair: {families: [resnet, vit], reducer: logit}\nper_finding:\n  ACL: [own]\n",
}
ORIENTATIONS = {"Sagittal": (0, 1, 0, 0, 0, -1), "Coronal": (1, 0, 0, 0, 0, -1), "Axial": (1, 0, 0, 0, 1, 0)}
FAMILY_FILES = {"resnet": "pt", "vit": "safetensors", "own": "ckpt"}
PLACEHOLDER = "/PROJECT"
rng = np.random.default_rng(0)


def write_table(path, header, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def write_series(folder, orientation):
    folder.mkdir(parents=True)
    normal = np.cross(orientation[:3], orientation[3:])
    image = rng.integers(0, 8, (4, 4)).repeat(4, 0).repeat(4, 1) * 100
    for index in range(4):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.MRImageStorage, f"{folder.name}.{index + 1}"
        file.InstanceNumber, file.Laterality, file.PixelSpacing = index + 1, "L", [10, 10]
        file.ImageOrientationPatient = list(orientation)
        file.ImagePositionPatient = (4 * index * normal).tolist()
        pixels = np.roll(image, 4 * index, axis=0).astype(np.uint16)
        file.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        file.save_as(folder / f"{index}.dcm", enforce_file_format=True)


def write_split(competition, split, studies):
    rows, columns = [], competition.columns
    for study in studies:
        for number, (plane, orientation) in enumerate(ORIENTATIONS.items(), 1):
            write_series(Path("data", split.images, study, f"{study}.{number}"), orientation)
            rows.append([study, f"{study}.{number}", 1, 1, plane])
    header = [columns.study, columns.series, columns.fluid, columns.fat_suppressed, columns.plane]
    write_table(Path("data", split.series), header, rows)


def write_data(competition):
    train, test = [f"2.25.{100 + n}" for n in range(40)], [f"2.25.{200 + n}" for n in range(3)]
    write_split(competition, competition.train, train)
    write_split(competition, competition.test, test)
    header = [competition.columns.study, *competition.findings]
    write_table("data/train.csv", header, ([study, *rng.integers(0, 2, 12)] for study in train))
    write_table("data/labels.csv", header, ([study, *[n % 2] * 12] for n, study in enumerate(test)))
    write_table("data/test.csv", header[:1], ([study] for study in test))
    write_table("data/sample_submission.csv", header, ([study, *[0.5] * 12] for study in test))
    write_table("folds.csv", [header[0], "fold"], ([study, n % 2] for n, study in enumerate(train)))


def write_weights(plan, family, fold):
    pattern, state = rng.normal(size=101), build_network(plan, family).state_dict()
    for name, tensor in state.items():
        if tensor.dim() > 1:
            scaled = pattern * (tensor.shape[0] / tensor.numel()) ** 0.5
            state[name] = torch.tensor(np.resize(scaled, tensor.shape), dtype=tensor.dtype)
        elif tensor.is_floating_point():
            state[name] = torch.full_like(tensor, name.endswith(("weight", "var")))
    path = f"weights/{family}_f{fold}.{FAMILY_FILES[family]}"
    if family == "vit":
        save_file(state, path)
    elif family == "own":
        torch.save({"state_dict": {f"net.{name}": tensor for name, tensor in state.items()}}, path)
    else:
        torch.save({"model": state, "epoch": 1}, path)


def kneec(line):
    subprocess.run([sys.executable, "-m", "kneec", *line.split()], check=True)


def interrupt_oof_run():
    journal = Path("runs/scored-oof/oof.journal")
    command = [sys.executable, "-m", "kneec", "run", "scored.yaml", "--data", "data", "--oof"]
    with subprocess.Popen(command) as run:
        while run.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") > 5):
            time.sleep(0.002)
        run.send_signal(signal.SIGINT)
    assert 5 < journal.read_bytes().count(b"\n") < 40


def use_project():
    kneec("build scored.yaml")
    plan = read_plan("build/scored/plan.json")
    Path("weights").mkdir()
    for family in FAMILY_FILES:
        for fold in range(2):
            write_weights(plan, family, fold)
    StudyDataset(plan, "resnet", "data", cache="cache").volume(0)
    kneec("lock")
    interrupt_oof_run()
    kneec("run scored.yaml --data data --oof -o runs/finished-oof")
    kneec("lock")
    kneec("calibrate scored.yaml --from runs/finished-oof/receipt.json")
    Path("catalog.yaml").write_text(CATALOG + "profile: profile.yaml\n")
    kneec("push scored.yaml --submit --wait")
    kneec("push running.yaml")
    # The project keeps the second push unfollowed, and `on_kaggle/` what Kaggle then had of it.
    ledger = Path("ledger.jsonl").read_bytes()
    kneec("status running --wait")
    Path("ledger.jsonl").write_bytes(ledger)
    shutil.move("runs/kaggle/running/v1", "on_kaggle")
    Path("runs/kaggle/running").rmdir()
    kneec("select --cap 400 -o selected.yaml")


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def freeze():
    shutil.copytree(RELEASE / "examples", TARGET / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    with tarfile.open(TARGET / "bulk.tar.xz", "w:xz", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            if path.parts[0] in ("data", "weights") or path.suffix == ".npz" or path.name == "kernel.py":
                archive.add(path, filter=anonymous)
            else:
                (TARGET / "project" / path).parent.mkdir(parents=True, exist_ok=True)
                text = path.read_bytes().replace(bytes(Path.cwd()), PLACEHOLDER.encode())
                (TARGET / "project" / path).write_bytes(text)


with tempfile.TemporaryDirectory() as scratch:
    project, home, mounts = (Path(scratch, name) for name in ("project", "home", "mounts"))
    for folder in (project, home, mounts):
        folder.mkdir()
    os.chdir(project)
    for name, text in {"catalog.yaml": CATALOG, **SPECS}.items():
        Path(name).write_text(text)
    for name in ("my_crop.py", "my_net.py"):
        shutil.copy(RELEASE / "examples/plugins" / name, name)
    competition = load_catalog("catalog.yaml").competition
    write_data(competition)
    data = CompetitionData(competition, project / "data", project / "data/labels.csv", mounts)
    with KaggleServer(data, Machine()) as server:
        for name in UNSET:
            os.environ.pop(name, None)
        os.environ |= server.variables(home)
        use_project()
    freeze()
