import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from kneec.base.files import DATA, DISK
from kneec.base.yaml_document import Document
from kneec.cli import kneec as command_line
from kneec.kaggle.waiting import WAITS
from kneec.ledger import read_ledger
from kneec.spec.catalog import load_catalog
from kneec.workflows.lock.update import lock
from kneec_runtime.plan import Competition
from tests.kaggle.project import write_project
from tests.support.kaggle_server import CompetitionData, KaggleServer, Machine, write_phantom_data
from tests.support.kaggle_server.data import LABELS
from tests.support.kaggle_server.server import KEY, REFRESH_TOKEN, TOKEN, UNSET
from tests.support.kaggle_server.storage import SIGNATURE

SECRETS = (KEY, TOKEN, REFRESH_TOKEN, SIGNATURE)


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    return tmp_path_factory.mktemp("phantoms")


@pytest.fixture(scope="session")
def competition_data(phantoms, tmp_path_factory):
    competition = Document(DATA / "rsna_knee.yaml", DISK).load(Competition)
    write_phantom_data(phantoms, competition, hidden=10, train=6, scale=0.2)
    return CompetitionData(competition, phantoms, phantoms / LABELS, tmp_path_factory.mktemp("mounts"))


@pytest.fixture(scope="session")
def machine():
    """Shared, so that a kernel is executed once and replayed to the other tests that push the same."""
    return Machine()


@pytest.fixture(scope="session")
def locked_project(competition_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_project(folder, competition_data.hidden / "train.csv")
    assert lock(load_catalog(folder / "catalog.yaml")).problems == []
    return folder


@pytest.fixture
def server(competition_data, machine, locked_project, tmp_path, monkeypatch):
    """A fresh Kaggle, with the test inside a fresh copy of the project and signed in to it."""
    monkeypatch.chdir(shutil.copytree(locked_project, tmp_path / "project"))
    (tmp_path / "home").mkdir()
    monkeypatch.setattr(WAITS, "first_delay", 0.001)
    monkeypatch.setattr(WAITS, "longest_delay", 0.5)
    with KaggleServer(competition_data, machine) as kaggle:
        for name in UNSET:
            monkeypatch.delenv(name, raising=False)
        for name, value in kaggle.variables(tmp_path / "home").items():
            monkeypatch.setenv(name, value)
        yield kaggle
    assert kaggle.strays == [], "a request was meant for another host"
    for request in kaggle.received("Upload") + kaggle.received("Download"):
        assert "Authorization" not in request.headers
    for path in (tmp_path / "project").rglob("*"):
        assert not (path.is_file() and any(secret.encode() in path.read_bytes() for secret in SECRETS)), path


@pytest.fixture
def kneec(server):
    """Runs a command in this process. It must show no secret, and exit with `status` unless that is None."""

    def run(line, status=0):
        result = CliRunner().invoke(command_line, line.split(), catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        assert not any(secret in result.output for secret in SECRETS), result.output
        return result

    return run


@pytest.fixture
def ledger():
    return lambda: read_ledger(Path("catalog.yaml"))


@pytest.fixture
def impatient(monkeypatch):
    """What is not in Kaggle's listings at the first look is taken not to have arrived."""
    monkeypatch.setattr(WAITS, "listing_delay", 0)
