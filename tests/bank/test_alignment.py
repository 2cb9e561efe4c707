"""Several tables, brought onto the studies that they share."""

import numpy as np
import pytest
from scipy.stats import rankdata

from kneec.oof.scoring.comparison import compare
from kneec.spec.spec import load_spec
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
    write_spec,
)


@pytest.fixture
def pair(tmp_path):
    bank_project(tmp_path, [1, 1])
    return write_spec(tmp_path, "the_pair", ["f0", "f1"])


def split_by_fold(folder):
    header, *rows = (folder / "oof/f1.csv").read_text().splitlines(keepends=True)
    for fold in range(5):
        (folder / f"oof/f1_{fold}.csv").write_text(
            header + "".join(r for r in rows if r.endswith(f",{fold},1\n"))
        )
    edit_family(folder / "catalog.yaml", "f1", oof="oof/f1_{fold}.csv")


def test_the_order_of_rows_and_the_split_into_files_change_nothing(pair, tmp_path):
    before = run_json("score", pair)
    for seed, name in enumerate(["oof/f0.csv", "labels/gpt.csv", "folds.csv"]):
        edit_rows(tmp_path / name, np.random.default_rng(seed).permutation)
    split_by_fold(tmp_path)
    assert run_json("score", pair) == before


def test_only_shared_studies_count_and_each_loss_is_named(pair, tmp_path):
    expected = plain_primary(
        tmp_path, sum(plain_values(tmp_path / f"oof/f{i}.csv") for i in (0, 1)), slice(3, -7)
    )
    edit_rows(tmp_path / "oof/f0.csv", lambda rows: rows[3:])
    edit_rows(tmp_path / "oof/f1.csv", lambda rows: rows[:-7])
    result = run_json("score", pair)
    assert (result["specs"][0]["studies"], result["bank"]["lost"]) == (190, {"f0": 7, "f1": 3})
    assert result["specs"][0]["primary"] == pytest.approx(expected, abs=1e-12)
    assert "Left out 7 studies of f0" in run("score", pair).stdout


def test_a_fold_that_contradicts_the_catalogs_is_an_error(pair, tmp_path):
    edit_rows(tmp_path / "oof/f1.csv", lambda rows: [[*rows[0][:13], "9", "1"], *rows[1:]])
    message = refusal("score", pair)
    assert "f1.csv predicts study synthetic-000000 under fold 9" in message
    assert f"puts it in fold {plain_folds(tmp_path)[0]}" in message


def test_a_study_in_two_folds_files_is_an_error(pair, tmp_path):
    split_by_fold(tmp_path)
    first = (tmp_path / "oof/f1_0.csv").read_text().splitlines()[1].split(",")
    edit_rows(tmp_path / "oof/f1_3.csv", lambda rows: [*rows, [*first[:13], "3", "1"]])
    assert f"study {first[0]} is predicted twice" in refusal("score", pair)


def test_ranks_are_refused_under_prob_and_taken_under_rank(pair, tmp_path):
    ranked = write_spec(tmp_path, "ranked", ["f0", "f1"], "rank")
    before = run_json("score", ranked)["specs"][0]["primary"]
    set_values(tmp_path / "oof/f1.csv", rankdata(plain_values(tmp_path / "oof/f1.csv"), axis=0) / 200)
    assert "f1.csv holds ranks" in refusal("score", pair)
    assert "f1.csv holds ranks" in run_json("select", tmp_path)["left_out"]["f1"]
    assert run_json("score", ranked)["specs"][0]["primary"] == before


def test_labels_of_other_studies_are_an_error_only_where_they_are_needed(pair, tmp_path):
    edit_rows(tmp_path / "labels/opus.csv", lambda rows: [[f"x{row[0]}", *row[1:]] for row in rows])
    assert "opus.csv shares no study" in refusal("score", pair)
    result = run("score", pair, "--reference", "gpt")
    assert result.exit_code == 0
    assert "reference opus is left out" in result.stderr


def test_ids_that_lost_their_zeros_are_an_error(pair, tmp_path):
    for path in tmp_path.rglob("*.csv"):
        form = "{}" if path.name == "gpt.csv" else "{:03}"
        edit_rows(
            path, lambda rows, form=form: [[form.format(n + 1), *row[1:]] for n, row in enumerate(rows)]
        )
    assert "an id was turned into a number" in refusal("score", pair)


def test_two_specs_are_compared_with_their_rosters_fixed(pair, tmp_path):
    set_values(tmp_path / "oof/f0.csv", plain_values(tmp_path / "oof/f0.csv")[:, [*range(11), 0]])
    first, second = (plain_values(tmp_path / f"oof/f{i}.csv") for i in (0, 1))
    measured = compare(
        load_spec(write_spec(tmp_path, "alone", ["f0"])), load_spec(pair), resamples=200
    ).measured
    assert measured.old == pytest.approx(plain_primary(tmp_path, first), abs=1e-12)
    assert measured.new == pytest.approx(plain_primary(tmp_path, first + second), abs=1e-12)
    assert measured.change.low < measured.new - measured.old < measured.change.high
    assert next(iter(measured.moved)) == "Fracture"
    assert all(each.excludes_zero for each in measured.moved.values())


def test_what_the_tables_cannot_show_is_not_measured_as_zero(pair, tmp_path):
    fewer = write_spec(tmp_path, "fewer", ["f0", "f1"], windows={"f0": 4}, fold_reducer="rank")
    comparison = compare(load_spec(pair), load_spec(fewer))
    assert (comparison.measured, comparison.unavailable) == (None, None)
    (tmp_path / "oof/f0.csv").unlink()
    assert "f0.csv" in compare(load_spec(pair), load_spec(fewer)).unavailable
