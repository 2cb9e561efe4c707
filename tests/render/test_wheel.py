"""The wheel holds exactly the product, and builds the same kernel anywhere, without torch."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from kneec import build

ROOT = Path(__file__).parents[2]
PLACES = {
    "compiler/kneec": "kneec",
    "runtime/kneec_runtime": "kneec_runtime",
    "templates/kneec_templates": "kneec_templates",
    "specs": "kneec_templates/project/specs",
}
# numpy is there for users, but these two commands are not to wait for it.
WITHOUT_HEAVY_IMPORTS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "timm", "pydicom", "cv2", "numpy", "kaggle", "matplotlib"]))
import kneec.cli, kneec_runtime, kneec_templates
assert all(package.__file__.startswith(sys.argv[1]) for package in (kneec, kneec_runtime, kneec_templates))
del sys.argv[1]
kneec.cli.main()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files_under(folder):
    files = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {file.as_posix() for file in files if "__pycache__" not in file.parts}


def test_exact_contents(site):
    packed = {name for name in files_under(site) if ".dist-info/" not in name}
    assert packed == {f"{to}/{name}" for place, to in PLACES.items() for name in files_under(ROOT / place)}
    assert {Path(name).suffix for name in packed} == {".py", ".typed", ".j2", ".yaml", ".json"}
    assert "kneec = kneec.cli:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()


def test_it_builds_the_pair_byte_for_byte(site, tmp_path):
    shutil.copytree(ROOT / "specs", tmp_path / "elsewhere")
    for seed, arguments in enumerate([("build", "-o", "one"), ("build", "-o", "two"), ("plan",)]):
        result = subprocess.run(
            [sys.executable, "-c", WITHOUT_HEAVY_IMPORTS, site, *arguments, "elsewhere/pair_prob.yaml"],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(site), "PYTHONHASHSEED": str(seed), "LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        assert ("2 families, 10 members" if "-o" in arguments else "which fits") in result.stdout
    build(ROOT / "specs" / "pair_prob.yaml", output=tmp_path / "here")
    for name in ("kernel.py", "kernel-metadata.json", "plan.json"):
        assert (
            len({(tmp_path / run / "pair-prob" / name).read_bytes() for run in ("one", "two", "here")}) == 1
        )
