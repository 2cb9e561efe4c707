"""Selection among specialists, and with a price for time, against brute force."""

from itertools import combinations

import numpy as np
import pytest
import yaml

import kneec
from kneec.base.files import DATA
from kneec.oof.scoring.auc import auc_table
from kneec.oof.selection.budget import Prices
from tests.support.banks import (
    bank_project,
    edit_rows,
    make_specialist,
    refusal,
    run,
    run_json,
    write_spec,
)

FINDINGS = yaml.safe_load((DATA / "rsna_knee.yaml").read_text())["findings"]


def best_by_brute_force(selector, cap, rate, per_finding):
    """The highest score less the penalty, over every set that fits and covers all findings."""
    pool = selector.pool
    values = np.array([pool.bank.values(table) for table in pool.tables.values()])
    prices, count = Prices(pool.catalog, list(pool.tables)), len(values)
    aucs = {}
    for chosen in (frozenset(each) for size in range(count) for each in combinations(range(count), size + 1)):
        own = values[sorted(chosen)]
        sums = np.where(np.isnan(own).all(axis=0), np.nan, np.nansum(own, axis=0))
        aucs[chosen] = np.nan_to_num(auc_table(sums, pool.bank.primary_labels).mean(axis=0), nan=-np.inf)
    return max(
        np.max(
            [aucs[part] for part in aucs if (part <= chosen if per_finding else part == chosen)], axis=0
        ).mean()
        - rate * minutes / 60
        for chosen in aucs
        if (minutes := prices.exact(chosen).total) <= cap
    )


def specialist_project(folder, seed):
    """Two generalists, three specialists that cover everything between them, and two narrow ones."""
    catalog = bank_project(folder, [9, 12, 1, 2, 1.5, 0.5, 3], seed=seed, studies=150)
    for index, own in enumerate(
        [FINDINGS[:5], FINDINGS[4:9], FINDINGS[8:], FINDINGS[2:3], FINDINGS[::-3]], 2
    ):
        make_specialist(catalog, f"f{index}", own)
    return catalog


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("has_specialists", [False, True])
def test_the_choice_is_the_best_for_its_rate_and_cap(tmp_path, seed, has_specialists):
    seconds = np.exp(np.random.default_rng(seed).uniform(-1, 2, 7))
    catalog = (
        specialist_project(tmp_path, seed) if has_specialists else bank_project(tmp_path, seconds, seed=seed)
    )
    minutes = []
    for rate, cap in ((0, 90), (0.002, 300), (0.01, 300), (0.2, 300)):
        selector = kneec.Selector(catalog, auc_per_hour=rate)
        for per_finding in (False, True):
            outcome = selector.select(cap, per_finding=per_finding)
            assert outcome.fitted_net == pytest.approx(
                best_by_brute_force(selector, cap, rate, per_finding), abs=2e-4
            )
            assert outcome.fitted_net == pytest.approx(
                outcome.fitted.primary - rate * outcome.best.minutes / 60
            )
            assert all(all(each.weights.values()) and each.minutes <= cap for each in outcome.folds.values())
        minutes.append(outcome.best.minutes)
    assert minutes[1] >= minutes[2] >= minutes[3] < minutes[1]


@pytest.mark.parametrize(
    "options",
    [
        "--top 3",
        "--per-finding --top 3 --reducer logit",
        "--weighted --reducer rank --require f5",
        "--weighted --per-finding --require f5",
        "--cap 70 --max-families 3 --per-finding",
        "--cap 70 --weighted --efficiency",
    ],
)
def test_every_mode_covers_all_findings_and_writes_specs_that_build(tmp_path, options):
    catalog = specialist_project(tmp_path, 0)
    for reference in ("gpt", "opus"):  # Fracture has one class, so no score asks for a family there.
        edit_rows(tmp_path / f"labels/{reference}.csv", lambda rows: [[*r[:12], "0", *r[13:]] for r in rows])
    result = run_json("select", catalog, *options.split(), "-o", tmp_path / "chosen.yaml")
    for each in [*result["folds"], *result["shortlist"]]:
        assert all(each["weights"].values())
        assert sorted(set().union(*each["weights"].values())) == each["families"]
        assert "require" not in options or "f5" in each["weights"]["Medial Meniscus"]
    written = sorted(tmp_path.glob("chosen*.yaml"))
    kneec.build(*written, output=tmp_path / "build")
    scores = [spec.score.primary for spec in kneec.score(*written).specs]
    assert scores == pytest.approx([each["fitted"] for each in result["shortlist"]])


def test_select_refuses_when_nothing_that_fits_covers_every_finding(tmp_path):
    catalog = specialist_project(tmp_path, 0)
    assert "predicts ACL, MCL" in refusal("select", catalog, "--exclude", "f0,f1,f2", exit_code=1)
    together = refusal("select", catalog, "--cap", 70, "--max-families", 2, exit_code=1)
    assert "no families that fit together predict every finding" in together
    sweep = run_json("select", catalog, "--caps", "45,90", "--baseline", "f5")
    assert ([point["cap"] for point in sweep["sweep"]], sweep["refused"][0]["cap"]) == ([90, 90], 45)


def test_efficiency_takes_the_rate_from_the_competition_file_and_changes_no_hash(tmp_path):
    catalog = bank_project(tmp_path, [1, 3, 9])
    result = run_json("select", catalog, "--efficiency")
    assert result["auc_per_hour"] == pytest.approx(0.001 / 70 * 3600, rel=1e-3)
    hours = np.mean([fold["minutes"] for fold in result["folds"]]) / 60
    assert result["cross_fitted_net"] == pytest.approx(
        result["cross_fitted"] - result["auc_per_hour"] * hours
    )
    assert "subtracting 0.0514 for each hour" in run("select", catalog, "--efficiency").stdout
    assert "either" in refusal("select", catalog, "--efficiency", "--auc-per-hour", 0.1)
    assert "zero or more" in refusal("select", catalog, "--auc-per-hour", "nan")

    spec = write_spec(tmp_path, "one_family", ["f0"])
    before = kneec.load_spec(spec).plan().sha256
    text = (DATA / "rsna_knee.yaml").read_text()
    (tmp_path / "released.yaml").write_text(text.replace("\nefficiency_auc", "\n# efficiency_auc"))
    catalog.write_text(catalog.read_text() + "competition: released.yaml\n")
    assert kneec.load_spec(spec).plan().sha256 == before
    assert run_json("select", catalog)["auc_per_hour"] == 0
    assert "add `efficiency_auc_per_hour: RATE`" in refusal("select", catalog, "--efficiency")
