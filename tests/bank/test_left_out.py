"""Folds that were never run, and tables that cannot be used, cost only what they concern."""

import shutil

import numpy as np
import pytest
from scipy.special import logit

from tests.bank.test_alignment import split_by_fold
from tests.bank.test_tables import FOLDS, IDS, VALUES, predictions, rows_of, text
from tests.support.banks import (
    bank_project,
    edit_family,
    edit_rows,
    plain_folds,
    plain_primary,
    plain_values,
    refusal,
    run,
    run_json,
    set_values,
)


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return bank_project(tmp_path, [1] * 4)


def without_fold_column(values):
    return text([row[:13] for row in rows_of(values)])


@pytest.mark.parametrize(("filler", "logits"), [(0, False), (0.5, False), (-1, False), (0, True)])
def test_a_fold_that_was_never_run_is_known_by_the_catalogs_folds(filler, logits):
    values = np.where(FOLDS[:, None] == 3, filler, logit(VALUES.clip(1e-9)) if logits else VALUES)
    table = predictions(
        without_fold_column(values), "a.csv", dict(zip(IDS, FOLDS, strict=True)), logits=logits
    )
    assert table.studies == [study for study, fold in zip(IDS, FOLDS, strict=True) if fold != 3]
    assert table.values == pytest.approx(VALUES[FOLDS != 3], abs=1e-8)


def test_rows_of_zeros_are_predictions_only_where_rounding_explains_them():
    unfinished = np.arange(30)[:, None] >= 20
    assert predictions(without_fold_column(np.where(unfinished, 0, VALUES)), "a.csv").studies == IDS[:20]
    rounded = np.where(unfinished, 0, (VALUES**4).round(2))
    assert predictions(without_fold_column(rounded), "a.csv").studies == IDS


@pytest.mark.parametrize("target", ["f1", "oof/f1.csv"])
def test_a_fold_of_zeros_is_not_scored(catalog, tmp_path, target):
    path, ran = tmp_path / "oof/f1.csv", plain_folds(tmp_path) != 2
    expected = plain_primary(tmp_path, plain_values(path), ran)
    set_values(path, plain_values(path) * ran[:, None])
    path.write_text(path.read_text().replace(",fold,", ",other,"))
    (spec,) = run_json("score", target)["specs"]
    assert (spec["studies"], spec["primary"]) == (160, pytest.approx(expected, abs=1e-12))


@pytest.mark.parametrize("target", ["f1", "oof/f1_{fold}.csv"])
def test_header_only_fold_files_are_folds_that_were_not_run(catalog, tmp_path, target):
    split_by_fold(tmp_path)
    for fold in (1, 2, 4):
        edit_rows(tmp_path / f"oof/f1_{fold}.csv", lambda rows: [])
    assert run_json("score", target)["specs"][0]["studies"] == 80
    assert "covers only some folds: oof/f1_1.csv has no rows" in run("score", target).stderr
    result = run_json("select")
    assert (result["pool"], result["bank"]["studies"]) == (["f0", "f2", "f3"], 200)
    assert "not 1, 2, 4" in result["left_out"]["f1"]


def test_rehearsals_do_not_shrink_the_bank_however_many_they_are(catalog, tmp_path):
    for name in ("f0", "f1", "f2"):
        edit_rows(tmp_path / f"oof/{name}.csv", lambda rows: rows[:25])
    result = run_json("select")
    assert (result["pool"], result["bank"]["studies"]) == (["f3"], 200)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: [], "has no rows"),
        (lambda rows: [*rows, rows[0]], "duplicate study"),
        (lambda rows: [[*row[:13], "0", "1"] for row in rows], "`study_folds` puts it in fold"),
        (lambda rows: [[f"x{row[0]}", *row[1:]] for row in rows], "shares no study"),
    ],
)
def test_one_refused_table_is_left_out_and_named(catalog, tmp_path, change, cause):
    expected = run_json("select", "--exclude", "f1")
    edit_rows(tmp_path / "oof/f1.csv", change)
    result = run_json("select")
    assert cause in result["left_out"]["f1"]
    assert (result["families"], result["fitted"]) == (expected["families"], expected["fitted"])
    assert cause in refusal("select", "--require", "f1")
    assert cause in refusal("score", "f1")


def test_the_report_scores_the_rest_and_names_a_refused_table(catalog, tmp_path):
    edit_rows(tmp_path / "oof/f1.csv", lambda rows: [[*row[:13], "0", "1"] for row in rows])
    (tmp_path / "pair.yaml").write_text("families: [f0, f1]\nreducer: prob\n")
    result = run("report", "--no-sweep")
    assert result.exit_code == 0, result.output
    assert "f1 is left out: oof/f1.csv predicts study" in result.stderr
    assert f"{run_json('score', 'f0')['specs'][0]['primary']:.4f}" in (tmp_path / "report.html").read_text()


def test_a_table_of_other_studies_is_left_out_without_the_catalogs_folds(catalog, tmp_path):
    catalog.write_text(catalog.read_text().replace("study_folds: folds.csv", ""))
    edit_rows(tmp_path / "oof/f1.csv", lambda rows: [[f"x{row[0]}", *row[1:]] for row in rows])
    assert "only 0 of the 200 studies" in run_json("select")["left_out"]["f1"]


def test_soft_labels_are_not_taken_for_predictions(catalog, tmp_path):
    shutil.copy(tmp_path / "labels/opus.csv", tmp_path / "oof/f1.csv")
    assert "its values are those of labels/opus.csv" in refusal("score", "f1")
    assert "holds only labels" in refusal("score", "labels/gpt.csv")
    assert "holds only labels" in run_json("select")["left_out"]["f1"]


def test_the_catalog_says_how_a_table_is_read(catalog, tmp_path):
    path, expected = tmp_path / "oof/f1.csv", run_json("score", "f1")["specs"][0]["primary"]
    ids, values = np.loadtxt(path, str, delimiter=",", skiprows=1, usecols=0), plain_values(path)
    np.savez(tmp_path / "f1.npz", val_ids=ids, raw=1 - values, ema=logit(values))
    edit_family(catalog, "f1", oof={"file": "f1.npz", "columns": "ema", "logits": True})
    assert run_json("score", "f1")["specs"][0]["primary"] == pytest.approx(expected, abs=1e-12)
