"""Specialists in the kernel's blend, files and checks."""

import numpy as np
import pytest

from kneec import load_catalog
from kneec.oof.bank.store import TableStore
from kneec.workflows.results.discrepancies import discrepancies
from kneec_runtime.engine import outputs
from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.engine.results import RunResults
from kneec_runtime.errors import RunError
from kneec_runtime.local.stand_ins import write_stand_ins
from kneec_runtime.plan import Task
from tests.support.banks import edit_family
from tests.support.small_catalog import command

MENISCI, COLUMNS = ["Lateral Meniscus", "Medial Meniscus"], [3, 2]


@pytest.fixture
def catalog(zoo):
    keys = {"like": "window", "checkpoints": "menisci{fold}.pt", "oof": "menisci.csv"}
    edit_family(zoo.root / "catalog.yaml", "menisci", findings=MENISCI, **keys)
    return zoo.root / "catalog.yaml"


def test_a_kernel_blends_a_specialist_in_its_findings_alone(zoo, catalog):
    alone = zoo.plan(["menisci"])
    write_stand_ins(alone, zoo.paths(alone))
    assert command("lock", zoo.root / "trial.yaml").exit_code == 0
    run = zoo.run(zoo.plan(["window", "menisci"], members={"window": [1]}))
    for study, scores in run.submission.items():
        general, first, second = (run.members[study][name] for name in ("window/1", "menisci/0", "menisci/1"))
        assert np.flatnonzero(~np.isnan(first)).tolist() == sorted(COLUMNS)
        assert scores == pytest.approx(np.nanmean([general, (first + second) / 2], axis=0), abs=1e-6)
    assert run.receipt.contributors["ACL"] == ["window/1"]
    assert run.receipt.contributors[MENISCI[0]] == ["menisci/0", "menisci/1", "window/1"]
    assert discrepancies(run.plan, run.plan.sha256, run.output) == []

    archive = dict(np.load(run.output / "members.npz"))
    archive["predictions"][0, 0, COLUMNS[0]] = np.nan
    np.savez(run.output / "members.npz", **archive)
    assert discrepancies(run.plan, run.plan.sha256, run.output) == [
        "members.npz lacks predictions of menisci/0"
    ]


def held_out_results(zoo, predictions):
    studies = [f"s{index}" for index in range(len(predictions))]
    task = Task(kind="oof", folds=tuple((study, 0) for study in studies))
    results = RunResults(zoo.plan(["menisci"]).model_copy(update={"task": task}), studies)
    for index, (study, values) in enumerate(zip(studies, predictions, strict=True)):
        found = {"probabilities": {"menisci/0": values}, "windows": {"menisci/0": 9}}
        results.add(StudyOutcome(study, checksums={"stack": index}, **found))
    return results


def test_an_oof_run_writes_the_specialists_columns_and_they_are_read_back(zoo, catalog):
    edit_family(catalog, "window", trained_on=None)
    results = held_out_results(zoo, [[0.125, 0.25], [0.375, 0.5], [0.625, 0.75]])
    results.check_usable()
    table = outputs.oof_table(results, results.plan.families[0])
    assert table.startswith(b"StudyInstanceUID,Lateral Meniscus,Medial Meniscus,fold\ns0,0.125,0.25,0\n")
    (zoo.root / "menisci.csv").write_bytes(table)
    values = TableStore(load_catalog(catalog)).predictions("menisci").values
    assert np.array_equal(values, results.predictions[0], equal_nan=True)
    assert values[0, COLUMNS].tolist() == [0.125, 0.25]


def test_a_specialist_that_ignores_its_input_fails_the_run(zoo, catalog):
    with pytest.raises(RunError, match=r"the same output for all studies.*menisci/0"):
        held_out_results(zoo, [[0.1, 0.2]] * 3).check_usable()
