"""An OOF run, pushed or resumed, brings back the predictions at every window count."""

import json
from pathlib import Path

import numpy as np
import pytest

from kneec.cost.estimate import estimate
from kneec.oof.bank.store import TableStore
from kneec.spec.catalog import load_catalog
from kneec.spec.spec import load_spec
from kneec.workflows.run.oof import save_oof
from kneec.workflows.run.tasks import task_plan
from kneec_runtime.engine import outputs
from kneec_runtime.engine.journal import Journal
from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.engine.recorder import new_receipt
from kneec_runtime.engine.results import RunResults
from kneec_runtime.engine.window_counts import packed
from kneec_runtime.local.stand_ins import write_stand_ins
from tests.kaggle.project import edit, write_spec

FAMILY = """\
  bag:
    input: tiny
    encoder: test_resnet
    head: gated_attention
    windows: 3
    seconds_per_study: 30
    source: mine
    checkpoints: bag_f{fold}.pt
    folds: 2
    trained_on: folds.csv
    oof: oof/bag.csv
"""


@pytest.fixture
def spec(server):
    edit("catalog.yaml", "study_folds:", f"{FAMILY}study_folds:")
    return load_spec(write_spec("the_bag", "bag"))


def test_a_pushed_run_stores_what_a_run_at_another_count_predicts(spec, kneec, phantoms):
    write_stand_ins(spec.plan(), {part: Path("weights", part.file) for part in spec.plan().parts})
    kneec("lock")
    kneec("push the_bag.yaml --oof --wait")
    counts = TableStore(load_catalog("catalog.yaml")).window_counts("bag")
    assert counts.counts == list(range(1, 14))
    own, stored = counts.at(3).values, counts.at(8).values

    edit("catalog.yaml", "    windows: 3\n    seconds", "    windows: 8\n    seconds")
    assert "refused" not in kneec("lock").output
    assert np.array_equal(TableStore(load_catalog("catalog.yaml")).predictions("bag").values, stored)

    kneec(f"run the_bag.yaml --data {phantoms} --oof --no-window-counts --force --devices cpu -o here")
    real = np.loadtxt("oof/bag.csv", delimiter=",", skiprows=1, usecols=range(1, 13))
    assert np.abs(real - stored).max() < 1e-5 < np.abs(real - own).max()
    assert not Path("here/oof_bag.windows.npz").exists()


def test_the_pass_over_all_windows_is_priced_and_leaves_the_plans_hash_alone(spec):
    own, every = (task_plan(spec, "oof", every_count=wanted) for wanted in (False, True))
    minutes = [estimate(plan, spec.catalog.kaggle_profile).minutes["gpu"] for plan in (own, every)]
    assert minutes[1] == pytest.approx(minutes[0] * 13 / 3)
    assert own.sha256 == every.sha256


@pytest.mark.parametrize("is_journal_older", [False, True])
def test_resumed_studies_keep_their_counts_if_the_journal_has_them(spec, is_journal_older, capsys):
    plan = task_plan(spec, "oof")
    folds, values = dict(plan.task.folds), np.random.default_rng(0).random((6, 13, 12), np.float32)
    journal = Journal(Path("journal"), new_receipt(plan), Path())
    assert list(journal.resume()) == []
    for (study, fold), own in zip(folds.items(), values, strict=True):
        name = f"bag/{fold}"
        journal.add(
            StudyOutcome(
                study, probabilities={name: own[2].tolist()}, windows={name: 3}, by_count={name: packed(own)}
            )
        )
    if is_journal_older:
        heading, first, *others = Path("journal").read_text().splitlines()
        first = json.dumps({key: value for key, value in json.loads(first).items() if key != "by_count"})
        Path("journal").write_text("\n".join([heading, first, *others, ""]))
    results = RunResults(plan, list(folds))
    for outcome in journal.resume():
        results.add(outcome)
    Path("oof_bag.csv").write_bytes(outputs.oof_table(results, plan.families[0]))
    Path("oof_bag.windows.npz").write_bytes(results.by_count["bag"].archive(folds))
    assert save_oof(spec, Path(), force=False)

    counts = TableStore(load_catalog("catalog.yaml")).window_counts("bag")
    if is_journal_older:
        assert counts is None and "Skipped the window counts of bag: 1 of" in capsys.readouterr().err
    else:
        assert np.array_equal(counts.values(range(1, 14)), values.transpose(1, 0, 2))
