"""`select --tune-windows`."""

from itertools import product

import numpy as np
import pytest
import yaml

from benchmarks.bank_project import add_window_counts
from kneec import Selector
from kneec.cost.estimate import estimate
from kneec.oof.scoring.auc import primary_score
from kneec.oof.selection.allocation import WindowOptions, cautious_gains
from kneec.oof.selection.budget import Prices
from kneec.oof.selection.variants import list_variants, tried_counts
from kneec.spec.catalog import load_catalog
from kneec.spec.spec import load_spec
from tests.support.banks import (
    bank_project,
    edit_family,
    plain_folds,
    plain_primary,
    plain_values,
    refusal,
    run,
    run_json,
    set_values,
    write_spec,
)


def tunable_project(folder, seconds, spreads, seed=0, **options):
    """Families of 18 windows."""
    catalog = bank_project(folder, seconds, seed=seed, **options)
    add_window_counts(catalog, spreads, seed)
    return catalog


def stored(folder, name, count):
    with np.load(folder / f"oof/{name}.windows.npz") as archive:
        return archive[f"windows_{count}"].astype(np.float64)


@pytest.mark.parametrize(
    "options",
    [[], ["--per-finding"], ["--weighted", "--reducer", "rank"], ["--require", "f3", "--max-families", 3]],
)
def test_the_written_spec_builds_and_has_the_reported_minutes_and_score(tmp_path, options):
    catalog, path = tunable_project(tmp_path, [8, 9, 10, 20], [1] * 4), tmp_path / "tuned.yaml"
    result = run_json("select", catalog, "--cap", 120, "--tune-windows", "-o", path, *options)
    assert yaml.safe_load(path.read_text())["windows"] == result["windows"] != {}
    assert "f3" in result["families"] or "--require" not in options
    assert run("build", path, "-o", tmp_path / "build").exit_code == 0
    assert run_json("plan", path)["minutes"]["total"] == pytest.approx(result["minutes"], abs=0.05)
    assert max(each["minutes"] for each in [result, *result["folds"]]) <= 120
    (scored,) = run_json("score", path)["specs"]
    assert (scored["primary"], scored["unmeasured"]) == (pytest.approx(result["fitted"]), [])


@pytest.mark.parametrize("options", [[], ["--per-finding"]])
def test_a_specialists_windows_are_tuned_too(tmp_path, options):
    catalog, path = bank_project(tmp_path, [2, 30]), tmp_path / "tuned.yaml"
    edit_family(catalog, "f1", findings=["Fracture", "ACL"])
    add_window_counts(catalog, [1, 1])
    options = ["--cap", 120, "--tune-windows", "--require", "f1", "-o", path, *options]
    result = run_json("select", catalog, *options)
    assert result["windows"]["f1"] < 6 and result["weights"]["MCL"] == {"f0": 1}
    assert run_json("score", path)["specs"][0]["primary"] == pytest.approx(result["fitted"])


def test_the_estimate_pools_each_folds_own_counts(tmp_path):
    catalog = tunable_project(tmp_path, [8, 9, 10], [2] * 3)
    result = run_json("select", catalog, "--cap", 100, "--tune-windows")
    pooled, folds = np.zeros((200, 12)), plain_folds(tmp_path)
    for each in result["folds"]:
        tables = [stored(tmp_path, name, each["windows"].get(name, 18)) for name in each["families"]]
        pooled[folds == each["fold"]] = np.mean(tables, axis=0)[folds == each["fold"]]
    assert result["cross_fitted"] == pytest.approx(plain_primary(tmp_path, pooled), abs=1e-5)
    assert any(each["windows"] for each in result["folds"])
    assert result["fitted"] >= run_json("select", catalog, "--cap", 100)["fitted"]


def test_under_a_tight_cap_several_thinned_families_beat_one_whole_one(tmp_path):
    catalog = tunable_project(tmp_path, [8, 9, 10, 7], [0.7] * 4)
    tuned, whole = (run_json("select", catalog, "--cap", 150, *more) for more in (["--tune-windows"], []))
    assert len(tuned["families"]) > len(whole["families"])
    assert tuned["cross_fitted"] > whole["cross_fitted"] + 0.005


def test_a_folds_labels_do_not_reach_its_own_counts(tmp_path):
    catalog = tunable_project(tmp_path, [4, 5, 6], [2] * 3, signal=0.05)
    before = run_json("select", catalog, "--cap", 60, "--tune-windows")["folds"]
    for path in (tmp_path / "labels").iterdir():
        labels = plain_values(path)
        set_values(path, np.where(plain_folds(tmp_path)[:, None] == 2, 1 - labels, labels))
    after = run_json("select", catalog, "--cap", 60, "--tune-windows")["folds"]
    assert after[2] == before[2]
    assert [each["windows"] for each in after] != [each["windows"] for each in before]


def test_on_pure_noise_the_cross_fitted_score_stays_at_a_half(tmp_path):
    outcomes = [
        Selector(
            tunable_project(tmp_path / str(seed), [4] * 4, [4] * 4, seed, signal=0), tune_windows=True
        ).select(90, per_finding=True)
        for seed in range(8)
    ]
    held_out = np.array([outcome.cross_fitted.primary for outcome in outcomes])
    assert all(outcome.best.windows and outcome.fitted.primary > 0.53 for outcome in outcomes)
    assert abs(held_out.mean() - 0.5) < 3 * held_out.std(ddof=1) / len(held_out) ** 0.5


@pytest.mark.parametrize(("cap", "rate"), [(60, 0), (150, 0), (400, 0.005)])
def test_it_comes_close_to_the_best_of_all_families_and_counts(tmp_path, cap, rate):
    catalog = tunable_project(tmp_path, [6, 9, 12], [0.5, 3, 1.5], studies=1000)
    selector = Selector(catalog, tune_windows=True, auc_per_hour=rate)
    pool, labels = selector.pool, selector.pool.bank.primary_labels
    prices = Prices(pool.catalog, *zip(*pool.variants, strict=True))
    values = [pool.values(name, [count])[0] for name, count in pool.variants]
    best = 0
    for variants in product(*([None, *places.values()] for places in pool.places.values())):
        if (chosen := frozenset(variants) - {None}) and (minutes := prices.quick(chosen).total) <= cap:
            score = primary_score(sum(values[variant] for variant in chosen), labels)
            best = max(best, score - rate * minutes / 60)
    outcome = selector.select(cap)
    assert best - 0.0015 < outcome.fitted_net <= best + 1e-9


def test_noise_seldom_moves_a_family_from_its_own_count_but_a_real_gain_does():
    counts = np.array([1, 2, 3, 4, 5, 7, 8, 10, 13, 16, 20, 25, 32, 40, 50, 62])
    ladder, sizes = WindowOptions(counts.tolist(), [], [], own=15), np.sqrt(1 / counts - 1 / 62)
    noises = np.random.default_rng(0).normal(size=(200, 12, 16)) * sizes
    assert np.mean([noise.sum(axis=0).argmax() != 15 for noise in noises]) > 0.95
    assert np.mean([cautious_gains(ladder, noise).max() > 0 for noise in noises]) < 0.05
    assert all(cautious_gains(ladder, noise + 3 * sizes).max() > 0 for noise in noises)


def test_more_windows_than_its_own_are_chosen_where_they_help(tmp_path):
    catalog = tunable_project(tmp_path, [18], [4], studies=600)
    edit_family(catalog, "f0", windows=2, seconds_per_study=0.4)
    assert run_json("select", catalog, "--tune-windows")["windows"]["f0"] > 10


def test_a_cap_that_only_fewer_windows_meet(tmp_path):
    catalog = tunable_project(tmp_path, [18, 20], [1, 1])
    assert "does not fit" in refusal("select", catalog, "--cap", 40, exit_code=1)
    assert "windows)" in run("select", catalog, "--cap", 60, "--tune-windows").stdout
    assert "at the fewest windows" in refusal("select", catalog, "--cap", 5, "--tune-windows", exit_code=1)
    sweep = run_json("select", catalog, "--caps", "5,40", "--tune-windows")
    assert [each["cap"] for each in sweep["refused"]] == [5]
    assert all(point["minutes"] <= 40 and point["windows"] for point in sweep["sweep"])


def test_a_family_without_counts_keeps_its_own_and_a_bank_without_any_is_refused(tmp_path):
    catalog = bank_project(tmp_path, [6, 3])
    assert "kneec run SPEC --data DIR --oof" in refusal("select", catalog, "--tune-windows")
    add_window_counts(catalog, [1])
    result = run_json("select", catalog, "--tune-windows", "--cap", 60, "--require", "f0,f1", "--top", 2)
    assert list(result["windows"]) == ["f0"]
    assert any("f1" in note and "not tuned" in note for note in result["notes"])


def test_no_count_is_tried_that_a_larger_one_would_cost_no_more_than(tmp_path):
    catalog = bank_project(tmp_path, [1], slices=(18, 14, 12, 8, 12))
    edit_family(catalog, "f0", encoder="coatnet_rmlp_2_rw_384", resolution=384, seconds_per_study=None)
    specs = (load_spec(write_spec(tmp_path, "priced", ["f0"], windows={"f0": n})) for n in range(1, 63))
    minutes = [estimate(spec.plan(), spec.catalog.kaggle_profile).minutes["gpu"] for spec in specs]
    counts = tried_counts(load_catalog(catalog), "f0", range(1, 63))
    assert len(set(minutes)) < 40, "the price is a staircase"
    assert (counts[0], counts[-1]) == (1, 62) and 12 <= len(counts) <= 18
    assert all(minutes[count - 1] < min(minutes[count:]) for count in counts[:-1])


def test_families_that_share_an_encoder_move_together(tmp_path):
    catalog = tunable_project(tmp_path, [1] * 3, [0.5, 1, 2], groups=1, studies=400)
    frozen = {"source": "mine", "file": "frozen.pt"}
    for name in ("f0", "f1", "f2"):
        keys = {"encoder": "convnext_large", "resolution": 384, "encoder_weights": frozen}
        edit_family(catalog, name, seconds_per_study=None, **keys)
    whole = run_json("plan", write_spec(tmp_path, "whole", ["f0", "f1", "f2"]))["minutes"]["total"]
    result = run_json("select", catalog, "--tune-windows", "--cap", 0.7 * whole, "--require", "f0,f1,f2")
    assert len(result["windows"]) == 3 and len(set(result["windows"].values())) == 1


def test_one_model_under_two_names_is_never_tried_twice_at_one_count(tmp_path):
    catalog = bank_project(tmp_path, [1, 1], groups=1)
    edit_family(catalog, "f1", checkpoints="f0_{fold}.pt", windows=9)
    variants = list_variants(load_catalog(catalog), ["f0", "f1"], dict.fromkeys(["f0", "f1"], range(1, 19)))
    assert len({count for _, count in variants}) == len(variants) > 5
