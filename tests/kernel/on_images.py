"""Runs a kernel of every head with the libraries of Kaggle's images: `make test-image`.

It needs python3.12 and python3.13 on the PATH, and installs 7 GB for each, so `make test` leaves it out.
"""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

from kneec_runtime.inputs.tables import list_studies
from kneec_runtime.local.stand_ins import write_stand_ins
from tests.support import dicom_files
from tests.support.kernels import kneec
from tests.support.oracle_runs import Oracle

OLDER = {"torch": "2.10", "torchvision": "0.25", "timm": "1.0.26", "numpy": "2.0.2"}
NEWER = {"torch": "2.11", "torchvision": "0.26", "numpy": "2.1.3"}
IMAGES = {
    "until-2026-09": ("3.12", OLDER | {"opencv-python-headless": "4.13"}),
    "since-2026-10": ("3.13", NEWER | {"timm": "1.0.28", "opencv-python-headless": "4.14"}),
    "since-2026-10-opencv-5": ("3.13", NEWER | {"timm": "1.0.29", "opencv-python-headless": "5.0"}),
}
BOTH = ["pydicom==3.0.2", "pillow", "SimpleITK", "safetensors", "pydantic>=2,<3"]
# The rewrites reach into timm's own layers, which differ between its releases.
REAL_ENCODERS = {
    "coatnet": {"like": "window", "encoder": "coatnet_rmlp_2_rw_384", "checkpoints": ["coatnet.pt"]},
    "convnext": {"like": "slot", "encoder": "convnext_tiny", "checkpoints": ["convnext.pt"]},
    "dino": {
        "like": "slot",
        "encoder": "vit_small_patch14_dinov2",
        "resolution": 70,
        "checkpoints": ["dino.pt"],
    },
}


def environment(python, pins):
    folder = Path(__file__).parents[2] / f".venv-image-{python}"
    subprocess.run([f"python{python}", "-m", "venv", folder], check=True)
    wanted = [f"{name}=={version}.*" for name, version in pins.items()]
    subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted, *BOTH], check=True)
    return folder / "bin/python"


@pytest.fixture(scope="module")
def prepared(shared_zoo, tmp_path_factory):
    zoo = shared_zoo.copy(tmp_path_factory.mktemp("images"))
    catalog = yaml.safe_load((zoo.root / "catalog.yaml").read_text())
    catalog["families"] |= REAL_ENCODERS
    (zoo.root / "catalog.yaml").write_text(yaml.safe_dump(catalog))
    added = zoo.plan(REAL_ENCODERS)
    write_stand_ins(added, zoo.paths(added))
    assert kneec("lock", "catalog.yaml", cwd=zoo.root).returncode == 0
    plan = zoo.plan("all")
    oracle, studies = Oracle(zoo, plan), list_studies(zoo.data, plan.competition, "test")
    expected = {study.uid: oracle.members(study.uid) for study in studies}
    encodings = list(dicom_files.ENCODINGS)
    for index, path in enumerate(sorted(studies[0].folder.rglob("*.dcm"))):
        dicom_files.reencode(path, encodings[index % len(encodings)])
    return zoo, plan, expected


@pytest.mark.parametrize("image", IMAGES)
@pytest.mark.parametrize(
    ("faults", "tolerance"), [({}, 1e-3), ({"as_on_a_gpu": {}}, 5e-3)], ids=["fp32", "fp16"]
)
def test_every_head_agrees_with_the_oracle(prepared, image, faults, tolerance):
    (zoo, plan, expected), (python, pins) = prepared, IMAGES[image]
    run = zoo.run(plan, python=environment(python, pins), **faults)
    assert len(run.submission) == len(expected)
    versions = run.receipt.versions
    for name, version in (pins | {"python": python}).items():
        assert name == "torchvision" or versions[name].startswith(version)
    assert run.receipt.damage.slices == 0
    gap = max(
        np.abs(run.members[uid][name] - row).max() for uid in expected for name, row in expected[uid].items()
    )
    print(f"{versions}: largest difference {gap:.1e}")
    assert gap < tolerance
