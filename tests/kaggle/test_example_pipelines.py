"""One kernel blends the three example repositories, and every member gives what its own script gives."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.example_pipelines import FAMILIES, SOURCE
from kneec.spec.spec import load_spec
from kneec.workflows.results.receipts import read_receipt
from tests.support.dicom_files import reencode
from tests.support.example_pipelines import SPEC, tiny_examples
from tests.support.kaggle_server import CompetitionData
from tests.support.kaggle_server.data import LABELS

TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return tiny_examples(tmp_path_factory.getbasetemp())[0]


@pytest.fixture(scope="module")
def locked_project(examples):
    return examples.folder


@pytest.fixture(scope="module")
def competition_data(examples, tmp_path_factory):
    """The scripts' studies, but one is in JPEG Lossless, which the scripts alone could not decode."""
    folder = tmp_path_factory.mktemp("recompressed")
    data = shutil.copytree(tiny_examples(tmp_path_factory.getbasetemp())[1], folder / "data")
    first = (data / "test.csv").read_text().split()[1]
    for path in (data / "test_series" / first).glob("*/*.dcm"):
        reencode(path, "jpeg_lossless")
    competition = load_spec(examples.folder / SPEC).catalog.competition
    return CompetitionData(competition, data, data / LABELS, folder / "mounts")


def assert_matches_the_scripts(examples, output, studies):
    plan, receipt = load_spec(SPEC).plan(), read_receipt(output)
    assert (receipt.status, receipt.studies, receipt.damage.failed) == ("ok", studies, {})
    routes = [record for lane in receipt.lanes if lane.studies for record in lane.routes.values()]
    assert any(record.route == "eager" for record in routes)
    assert not any(
        "untouched, because" in r.reason and not re.search("no timm|pinned", r.reason) for r in routes
    )
    differences = examples.differences(plan, output)
    assert len(differences) == 5 and np.max(list(differences.values())) < TOLERANCE, differences

    _, *rows = csv.reader((output / "submission.csv").read_text().splitlines())
    expected = examples.expected(plan, [row[0] for row in rows])
    for name, table in expected.items():
        assert np.nanmax(np.ptp(table, axis=0)) > 20 * TOLERANCE, f"{name} hardly tells the studies apart"
    families = [np.mean([expected[one.name] for one in family.members], axis=0) for family in plan.families]
    blend = np.array([row[1:] for row in rows], float)
    assert blend == pytest.approx(np.nanmean(families, axis=0), abs=TOLERANCE)


def test_a_local_run_matches_each_script(examples, competition_data, kneec):
    kneec(f"run {SPEC} --data {competition_data.hidden} --devices cpu --output local")
    assert_matches_the_scripts(examples, Path("local"), studies=4)


def test_verify_passes_each_member_against_its_script(examples, competition_data, kneec):
    members = load_spec(SPEC).plan().members
    tables = " ".join(f"--against {examples.table(member)} --as {member.name}" for member in members)
    shown = kneec(f"verify {SPEC} --data {competition_data.hidden} --devices cpu {tables}").stdout
    assert "reproduces 5 of 5 tables" in shown
    assert "Verified: bag, generalist, menisci, volume." in shown


def test_a_pushed_kernel_matches_each_script(examples, kneec):
    kneec(f"push {SPEC} --wait")
    assert_matches_the_scripts(examples, Path("runs/kaggle/three-teams/v1"), studies=3)


@pytest.mark.parametrize("repository", FAMILIES)
def test_the_adapter_is_short_and_nothing_else_knows_of_kneec(repository):
    assert len((SOURCE / repository / "adapter.py").read_text().splitlines()) <= 25
    assert not any("kneec" in path.read_text() for path in (SOURCE / repository).rglob("*.py"))
