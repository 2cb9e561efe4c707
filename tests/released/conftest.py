import shutil
import tarfile
from pathlib import Path

import pytest

FROZEN = Path(__file__).parent / "v0_1_0"


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = shutil.copytree(FROZEN / "project", tmp_path_factory.mktemp("released") / "project")
    with tarfile.open(FROZEN / "bulk.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def project(unpacked, tmp_path, monkeypatch):
    """The test runs inside a copy of the project that kneec 0.1.0 wrote; see `write_project.py`."""
    folder = shutil.copytree(unpacked, tmp_path.resolve() / "project")
    monkeypatch.chdir(folder)
    return folder
