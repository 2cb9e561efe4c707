"""`kneec score`, against sums done by hand."""

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import rankdata, spearmanr

import kneec
from kneec.base.errors import InputError
from kneec.oof.scoring.sums import parse_sum
from tests.support.banks import (
    bank_project,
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
def oof(tmp_path, monkeypatch):
    bank_project(tmp_path, [30, 30, 30, 30])
    monkeypatch.chdir(tmp_path)
    return [plain_values(tmp_path / f"oof/f{index}.csv") for index in range(4)]


def close(value):
    return pytest.approx(value, abs=1e-9)


def ranks(values):
    return rankdata(values, axis=0) / len(values)


def correlation(a, b):
    return np.mean([spearmanr(x, y).statistic for x, y in zip(a.T, b.T, strict=True)])


@pytest.mark.parametrize(("reducer", "transform"), [("prob", np.asarray), ("rank", ranks), ("logit", logit)])
def test_a_spec_over_its_cap_is_scored_with_each_familys_part(tmp_path, oof, reducer, transform):
    path = write_spec(
        tmp_path, "trio", ["f0", "f1", "f2"], reducer, weights={"f0": 3.1, "f1": 1.7, "f2": 1.03}
    )
    a, b, c = map(transform, oof[:3])
    rest = 1.7 * b + 1.03 * c
    whole, folds = 3.1 * a + rest, plain_folds(tmp_path)
    (spec,) = run_json("score", path)["specs"]
    near = pytest.approx if reducer == "rank" else close  # Sums that tie on paper may not in floats.
    assert spec["primary"] == near(plain_primary(tmp_path, whole))
    assert spec["fold_mean"] == near(np.mean([plain_primary(tmp_path, whole, folds == k) for k in range(5)]))
    assert spec["references"]["gpt"]["macro"] == near(plain_primary(tmp_path, whole, references=["gpt"]))
    family = spec["families"][0]
    assert family["standalone"] == close(plain_primary(tmp_path, oof[0]))
    assert family["correlation"] == pytest.approx(correlation(a, rest), abs=1e-4)
    change = plain_primary(tmp_path, rest) - plain_primary(tmp_path, whole)
    assert family["leave_one_out"] == pytest.approx(change, abs=1e-5)
    assert (family["mends"] > family["breaks"]) == (change < 0)


def test_leaving_a_family_out_of_nested_blends_and_own_rosters(tmp_path, oof):
    blends = {
        "two": {"families": ["f0", "f1"], "reducer": "prob"},
        "one": {"families": ["f2"], "reducer": "prob"},
    }
    whole = write_spec(tmp_path, "whole", ["two", "one"], "rank", blends=blends, per_finding={"ACL": ["one"]})
    rest = write_spec(tmp_path, "rest", ["two"], "rank", blends=blends, per_finding={"ACL": ["one"]})
    with_it, without = run_json("score", whole, rest)["specs"]
    family = with_it["families"][2]
    assert family["leave_one_out"] == close(without["primary"] - with_it["primary"])
    assert family["alone_in"] == ["ACL"]
    assert "What f2 adds leaves out ACL" in run("score", whole).stdout


def test_a_family_and_its_bare_file_are_tried_in_another_spec(tmp_path, oof):
    pair = write_spec(tmp_path, "pair", ["f0", "f1"])
    for spec in run_json("score", "f2", "oof/f2.csv", "--against", pair)["specs"]:
        (family,) = spec["families"]
        assert spec["primary"] == close(plain_primary(tmp_path, oof[2]))
        assert family["correlation"] == pytest.approx(correlation(oof[2], oof[0] + oof[1]), abs=1e-5)
        change = plain_primary(tmp_path, oof[0] + oof[1]) - plain_primary(tmp_path, sum(oof[:3]))
        assert family["leave_one_out"] == pytest.approx(change, abs=1e-5)


def test_a_first_fold_experiment_is_scored_on_its_fold(tmp_path, oof):
    edit_rows(tmp_path / "oof/f1.csv", lambda rows: [row for row in rows if row[13] == "0"])
    result = run_json("score", "f0", "f1", "--fold", 0, "--reference", "opus")
    for spec, values in zip(result["specs"], oof, strict=False):
        assert spec["primary"] == close(plain_primary(tmp_path, values, plain_folds(tmp_path) == 0, ["opus"]))
        assert (spec["studies"], spec["fold_mean"]) == (40, None)
    assert "f1.csv has no study of fold 1" in refusal("score", "f0", "f1", "--fold", 1)


def test_a_four_arm_interaction(tmp_path, oof):
    (contrast,) = run_json("score", "--contrast", "f3 - f1-f2 + oof/f0.csv", "--resamples", 200)["contrasts"]
    scores = [plain_primary(tmp_path, values) for values in oof]
    assert contrast["delta"] == close(scores[3] - scores[1] - scores[2] + scores[0])
    assert contrast["low"] < contrast["delta"] < contrast["high"]
    assert "f0 - f0 = +0.0000 [+0.0000, +0.0000]" in run("score", "--contrast", "f0 - f0").stdout


def test_a_finding_with_one_class_is_named_and_left_out(tmp_path, oof):
    before = run_json("score", "f0")["specs"][0]["references"]["gpt"]["findings"]
    labels = plain_values(tmp_path / "labels/gpt.csv")
    labels[:, 1] = 0
    set_values(tmp_path / "labels/gpt.csv", labels)
    del before["MCL"]
    after = run_json("score", "f0")["specs"][0]["references"]["gpt"]
    assert after == {"findings": before, "macro": close(np.mean(list(before.values())))}
    counts = "{:,} positive, {:,} negative and {} skipped".format(
        *np.sum([labels > 0.5, labels < 0.5, labels == 0.5], (1, 2))
    )
    assert "Left out MCL, where gpt has labels of only one class" in run("score", "f0").stdout
    assert f"gpt has {counts} labels" in run("score", "f0", "--detail").stdout
    set_values(tmp_path / "labels/gpt.csv", 0 * labels)
    assert "no finding has both" in refusal("score", "f0", "--reference", "gpt")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["f00"], "did you mean 'f0'"),
        (["f0", "--reference", "gtp"], "did you mean 'gpt'"),
        (["--contrast", "f0 f1"], "cannot read the contrast"),
        (["--contrast", "f0 -"], "cannot read the contrast"),
        (["--contrast", "f0 - g1"], "'g1' is not a spec"),
        ([], "name a spec"),
    ],
)
def test_mistakes_are_named(oof, arguments, cause):
    assert cause in refusal("score", *arguments)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("a-b", [(1, "a-b")]),
        ("a - b", [(1, "a"), (-1, "b")]),
        ("-b+a-b−a", [(-1, "b"), (1, "a-b"), (-1, "a")]),
        ("2*a - 0.5 * b", [(2, "a"), (-0.5, "b")]),
        ("my file.csv - 'a + b'", [(1, "my file.csv"), (-1, "a + b")]),
    ],
)
def test_names_may_hold_signs_and_spaces(text, terms):
    assert parse_sum(text, {"a", "b", "a-b", "my file.csv"}.__contains__) == terms


def test_the_python_api(tmp_path, oof):
    card = kneec.score(write_spec(tmp_path, "pair", ["f0", "f1"]), "f2")
    assert card.specs[1].score.primary == close(plain_primary(tmp_path, oof[2]))
    with pytest.raises(InputError, match="name the catalog"):
        kneec.score("f2")


@pytest.mark.parametrize(("reducer", "transform"), [("prob", np.asarray), ("logit", logit)])
def test_each_of_many_families_is_left_out_as_a_whole_new_blend_would(tmp_path, reducer, transform):
    names, weights = [f"f{index}" for index in range(21)], np.random.default_rng(0).uniform(1, 3, 21)
    bank_project(tmp_path, [1] * 21)
    own = {"MCL": {"f0": 1, "f20": 2}}
    weighted = dict(zip(names, weights.tolist(), strict=True))
    path = write_spec(tmp_path, "every", names, reducer, weights=weighted, per_finding=own)
    weights = np.tile(weights[:, None, None], 12)
    weights[:, 0, 1] = [1, *[0] * 19, 2]
    terms = weights * transform([plain_values(tmp_path / f"oof/{name}.csv") for name in names])
    (spec,) = run_json("score", path)["specs"]
    for family in spec["families"][::4]:
        rest = np.delete(terms, names.index(family["name"]), axis=0).sum(axis=0)
        assert family["leave_one_out"] == close(plain_primary(tmp_path, rest) - spec["primary"])


@pytest.mark.parametrize("command", [["score", "f0", "f1", "f2"], ["select"], ["report", "--no-sweep"]])
def test_in_sample_predictions_are_pointed_out(tmp_path, oof, command):
    assert "implausibly" not in run(*command).stderr
    set_values(tmp_path / "oof/f1.csv", 0.4 * oof[1] + 0.6 * plain_values(tmp_path / "labels/gpt.csv"))
    assert "f1 is implausibly good" in run(*command).stderr


def test_a_setting_that_the_tables_cannot_show_is_not_measured_as_zero(tmp_path, oof):
    write_spec(tmp_path, "whole", ["f0", "f1"])
    write_spec(tmp_path, "fewer", ["f0", "f1"], windows={"f0": 4})
    specs = run_json("score", "whole", "fewer")["specs"]
    assert [spec["unmeasured"] for spec in specs] == [[], ["`windows: {f0: 4}`"]]
    assert "differ only in `windows: {f0: 4}`" in refusal("score", "--contrast", "fewer - whole")
