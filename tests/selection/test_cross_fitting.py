"""The cross-fitted estimate is honest."""

import numpy as np
import pytest

from kneec import Selector
from tests.support.banks import (
    bank_project,
    edit_rows,
    plain_folds,
    plain_primary,
    plain_values,
    run,
    run_json,
    set_values,
    write_spec,
)


@pytest.mark.parametrize("weighted", [False, True])
def test_on_pure_noise_only_the_fitted_score_is_above_a_half(tmp_path, weighted):
    outcomes = [
        Selector(bank_project(tmp_path / str(seed), [1] * 6, signal=0, seed=seed), weighted=weighted).select(
            per_finding=True
        )
        for seed in range(6)
    ]
    held_out = np.array([outcome.cross_fitted.primary for outcome in outcomes])
    assert min(outcome.fitted.primary for outcome in outcomes) > 0.53
    assert abs(held_out.mean() - 0.5) < 3 * held_out.std(ddof=1) / len(held_out) ** 0.5


@pytest.mark.parametrize("options", [[], ["--per-finding", "--weighted", "--reducer", "rank"]])
def test_a_folds_labels_do_not_reach_its_own_choice(tmp_path, options):
    catalog = bank_project(tmp_path, [2, 3, 4, 5, 6], signal=0.05)
    before = run_json("select", catalog, "--cap", 130, *options)["folds"]
    for path in (tmp_path / "labels").iterdir():
        labels = plain_values(path)
        set_values(path, np.where(plain_folds(tmp_path)[:, None] == 2, 1 - labels, labels))
    after = run_json("select", catalog, "--cap", 130, *options)["folds"]
    assert after[2] == before[2]
    assert after != before


def test_the_estimate_pools_the_raw_scores_of_each_folds_roster(tmp_path):
    catalog = bank_project(tmp_path, [2, 3, 4, 5])
    result = run_json(
        "select", catalog, "--per-finding", "--weighted", "--baseline", "f0", "--resamples", 200
    )
    oof = {name: plain_values(tmp_path / f"oof/{name}.csv") for name in result["pool"]}
    folds, pooled = plain_folds(tmp_path), np.zeros((200, 12))
    for each in result["folds"]:
        for column, weights in enumerate(each["weights"].values()):
            blend = sum(weight * oof[name][:, column] for name, weight in weights.items()) / sum(
                weights.values()
            )
            pooled[folds == each["fold"], column] = blend[folds == each["fold"]]
    for scores, reported in (
        (pooled, (result["cross_fitted"], result["cross_fitted_fold_mean"])),
        (oof["f0"], (result["baseline"]["primary"], result["baseline"]["fold_mean"])),
    ):
        fold_mean = np.mean([plain_primary(tmp_path, scores, folds == fold) for fold in range(5)])
        assert reported == pytest.approx((plain_primary(tmp_path, scores), fold_mean), abs=1e-5)
    assert result["baseline"]["gain"]["delta"] == pytest.approx(
        result["cross_fitted"] - result["baseline"]["primary"]
    )
    assert result["times_chosen"] == {n: sum(n in each["families"] for each in result["folds"]) for n in oof}


@pytest.mark.parametrize("reducer", ["prob", "rank", "logit"])
def test_a_roster_held_against_itself_gains_exactly_zero(tmp_path, reducer):
    catalog = bank_project(tmp_path, [2, 3, 4, 5])
    baseline = write_spec(tmp_path, "baseline", ["f2", "f0", "f1"], reducer)
    options = ("--require", "f0,f1,f2", "--max-families", 3, "--reducer", reducer, "--resamples", 100)
    result = run_json("select", catalog, "--baseline", baseline, *options)
    assert result["baseline"]["gain"] == {"delta": 0, "low": 0, "high": 0}


def test_a_finding_whose_positives_are_all_held_out_falls_back_and_says_so(tmp_path):
    catalog = bank_project(tmp_path, [2, 3, 4])
    for path in (tmp_path / "labels").iterdir():
        labels = plain_values(path)
        labels[plain_folds(tmp_path) != 3, 11] = 0
        set_values(path, labels)
    folds = run_json("select", catalog, "--per-finding")["folds"]
    assert [each["fold"] for each in folds if each["fallback"]] == [3]
    assert folds[3]["weights"]["Fracture"] == dict.fromkeys(folds[3]["families"], 1)
    output = run("select", catalog, "--per-finding", "--detail").stdout
    assert "without fold 3, Fracture had labels of one class" in output
    assert "not retrained inside the folds" in output


def test_a_study_without_a_fold_is_never_held_out(tmp_path):
    catalog = bank_project(tmp_path, [2])
    edit_rows(tmp_path / "folds.csv", lambda rows: rows[20:])
    result, values = run_json("select", catalog), plain_values(tmp_path / "oof/f0.csv")
    assert result["cross_fitted"] == pytest.approx(plain_primary(tmp_path, values, slice(20, None)))
    assert result["fitted"] == pytest.approx(plain_primary(tmp_path, values))
