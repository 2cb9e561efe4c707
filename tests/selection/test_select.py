"""`kneec select` keeps its limits, and writes a spec that builds."""

import json

import pytest
import yaml

from kneec.spec.spec import load_spec
from tests.support.banks import (
    bank_project,
    edit_family,
    edit_rows,
    plain_values,
    refusal,
    run,
    run_json,
    set_values,
    write_spec,
    write_yaml,
)


@pytest.fixture(autouse=True)
def catalog(tmp_path, monkeypatch):
    """Five families of about 110 minutes each, which all help: three fit a slow day."""
    monkeypatch.chdir(tmp_path)
    return bank_project(tmp_path, [10] * 5, studies=300, seed=3)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--per-finding", "--reducer", "rank"],
        ["--weighted", "--reducer", "logit"],
        ["--per-finding", "--weighted"],
    ],
)
def test_the_spec_builds_costs_and_scores_as_reported(options):
    result = run_json("select", "--cap", 350, "-o", "out/a.yaml", *options)
    assert run("build", "out/a.yaml").exit_code == 0
    assert run_json("plan", "out/a.yaml")["minutes"]["total"] == result["minutes"]
    assert all(each["minutes"] <= 350 for each in [result, *result["folds"]])
    (scored,) = run_json("score", "out/a.yaml")["specs"]
    assert (scored["primary"], scored["fitted"]) == (result["fitted"], True)
    assert load_spec("out/a.yaml").family_names == result["families"]
    assert run_json("select", "--cap", 350, *options) == result


def test_it_says_when_its_prices_are_estimates():
    assert run_json("select", "--cap", 350)["minutes_basis"]["estimated"] > 0.99
    for options in (["--cap", 350], ["--caps", 350]):
        assert "The run times are estimates" in " ".join(run("select", *options).stdout.split())


def test_only_a_trial_may_overrun_a_slow_day():
    safe, risky = (
        run_json("select", "--cap", 500),
        run_json("select", "--cap", 500, "--trial", "-o", "risky.yaml"),
    )
    assert safe["slow_minutes"] <= 540 < risky["slow_minutes"]
    assert risky["minutes"] <= 500
    assert "TRIAL" in run("build", "risky.yaml").stdout
    assert "TRIAL" in run("select", "--cap", 600, "--trial", "-o", "longer.yaml").stdout
    assert run("build", "longer.yaml").exit_code == 0


@pytest.mark.parametrize("mode", [[], ["--per-finding", "--weighted"]])
@pytest.mark.parametrize(
    ("options", "holds"),
    [
        (
            ["--require", "f1", "--require", "f3"],
            lambda c: all({"f1", "f3"} <= set(w) for w in c["weights"].values()),
        ),
        (["--exclude", "f0, f2,f4"], lambda c: set(c["families"]) <= {"f1", "f3"}),
        (["--max-families", 1], lambda c: len(c["families"]) == 1),
        (["--max-groups", 1], lambda c: len({int(name[1]) % 2 for name in c["families"]}) == 1),
        (["--inputs", "in1"], lambda c: set(c["families"]) <= {"f1", "f3"}),
        (["--reserve", 100], lambda c: 200 < c["minutes"] <= 540 / 1.34 - 100),
    ],
)
def test_each_limit_holds_in_every_fit(mode, options, holds):
    result = run_json("select", *options, *mode)
    assert all(map(holds, [result, *result["folds"]]))


def test_a_dear_favourite_is_replaced_by_two_that_fit_together(tmp_path, catalog):
    oof = [plain_values(tmp_path / f"oof/f{index}.csv") for index in range(5)]
    set_values(tmp_path / "oof/f0.csv", 0.9 * oof[1] + 0.1 * oof[2])
    edit_family(catalog, "f0", seconds_per_study=4.0)
    options = ("select", "--cap", 240, "--exclude", "f3,f4")
    alone = {spec["name"]: spec["primary"] for spec in run_json("score", "f0", "f1", "f2")["specs"]}
    assert alone["f0"] > alone["f1"]
    assert run_json(*options)["families"] == ["f1", "f2"]


def test_inputs_that_were_tried_come_from_the_ledger(tmp_path):
    assert "no scored run" in refusal("select", "--inputs", "tried")
    write_spec(tmp_path, "first", ["f1"])
    (tmp_path / "ledger.jsonl").write_text(json.dumps({"name": "first", "public_score": 0.9}))
    assert run_json("select", "--inputs", "tried")["pool"] == ["f1", "f3"]


def test_experiments_are_left_out_and_named_and_do_not_shrink_the_bank(tmp_path, catalog):
    edit_rows(tmp_path / "oof/f0.csv", lambda rows: [row for row in rows if row[13] == "0"])
    edit_family(catalog, "f1", encoder="unheard_of", seconds_per_study=None)
    edit_family(catalog, "idea", oof="oof/f2.csv")
    edit_family(catalog, "untried", like="f2")
    edit_family(catalog, "unrun", like="f2", oof="oof/later.csv")
    edit_rows(tmp_path / "oof/f3.csv", lambda rows: rows[2:])
    result = run_json("select")
    assert (result["pool"], result["bank"]["studies"]) == (["f2", "f3", "f4"], 298)
    reasons = {"f0": "some folds, not 1, 2, 3, 4", "f1": "cannot price", "idea": "only OOF"}
    for name, reason in (reasons | {"untried": "no `oof` table", "unrun": "later.csv"}).items():
        assert reason in result["left_out"][name]
    assert "f0 is required, but it covers only some folds" in refusal("select", "--require", "f0")
    assert "the baseline f0 covers only" in refusal("select", "--baseline", "f0")


@pytest.mark.parametrize("mode", [[], ["--per-finding", "--weighted"]])
def test_a_shortlist_is_distinct_ordered_and_written(mode):
    shortlist = run_json("select", "--top", 3, "-o", "chosen.yaml", *mode)["shortlist"]
    assert len({tuple(each["families"]) for each in shortlist}) == 3
    scored = run_json("score", "chosen.yaml", "chosen_2.yaml", "chosen_3.yaml")["specs"]
    assert [s["primary"] for s in scored] == sorted((each["fitted"] for each in shortlist), reverse=True)


def test_the_sweep_gives_what_each_cap_gives_alone():
    result = run_json("select", "--caps", "50,240,480")
    assert [each["cap"] for each in result["refused"]] == [50]
    points = {(p["cap"], p["per_finding"]): p for p in result["sweep"]}
    assert [point["trial"] for point in points.values()] == [False, False, True, True]
    alone = run_json("select", "--cap", 480, "--trial", "--per-finding")
    assert {key: alone[key] for key in points[480, True] if key != "frontier"}.items() <= points[
        480, True
    ].items()
    for point in points.values():
        cheaper = [p["cross_fitted"] for p in points.values() if p["minutes"] <= point["minutes"]]
        assert point["frontier"] == (point["cross_fitted"] == max(cheaper))
    assert "frontier, trial" in run("select", "--caps", "240,480").stdout


def test_nothing_is_overwritten_unasked(tmp_path, catalog):
    mine = write_spec(tmp_path, "mine_2", ["f0"])
    before = mine.read_text()
    assert "will not overwrite mine_2.yaml" in refusal("select", "-o", "mine.yaml", "--top", 2)
    assert "is the catalog" in refusal("select", "-o", catalog, "--force")
    assert (mine.read_text(), (tmp_path / "mine.yaml").exists()) == (before, False)
    assert run("select", "-o", mine, "--force").exit_code == 0
    assert len(load_spec(mine).family_names) == 3


def test_names_that_look_like_other_things_stay_names(catalog):
    content = yaml.safe_load(catalog.read_text())
    content["families"] = {
        f"@{name}@": content["families"][f"f{n}"] for n, name in enumerate(["1e3", "nULL", "no"])
    }
    catalog.write_text(write_yaml(catalog, **content).read_text().replace("@", ""))
    assert run("select", "--require", "1e3,nULL,no", "--weighted", "-o", "Odd név!.yml").exit_code == 0
    assert load_spec("Odd név!.yml").family_names == ["1e3", "nULL", "no"]


@pytest.mark.parametrize(
    ("options", "exit_code", "cause"),
    [
        (["--cap", 50], 1, "even the cheapest family, f0, does not fit"),
        (["--require", "f0,f1,f2,f3"], 1, "on a slow day"),
        (["--require", "f0,f1", "--max-groups", 1], 1, "1 over --max-groups"),
        (["--cap", 600], 2, "at most 540"),
        (["--cap", "nan"], 2, "above zero"),
        (["--reserve", -1], 2, "zero or more"),
        (["--caps", "240,9:00"], 2, "give minutes"),
        (["--caps", "240"], 2, "add --cap"),
        (["--require", "f00"], 2, "did you mean 'f0'"),
        (["--require", "f0", "--exclude", "f0"], 2, "both required and excluded"),
        (["--inputs", "in11"], 2, "did you mean 'in1'"),
        (["--exclude", "f0,f1,f2,f3,f4"], 2, "no family can be chosen"),
        (["--exclude", "f0,f1,f2,f3,f4"], 2, "must pass `kneec build`"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(tmp_path, options, exit_code, cause):
    assert cause in refusal("select", "-o", "chosen.yaml", *options, exit_code=exit_code)
    assert not (tmp_path / "chosen.yaml").exists()


def test_cross_fitting_needs_folds(tmp_path):
    for path in tmp_path.glob("oof/*.csv"):
        edit_rows(path, lambda rows: [row for row in rows if row[13] == "0"])
    assert "needs two folds" in refusal("select")
