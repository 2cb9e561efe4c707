"""The search's parts, against brute force."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from kneec.cost.estimate import estimate
from kneec.oof.scoring.auc import auc
from kneec.oof.selection.budget import Budget, Prices
from kneec.oof.selection.candidates import TIE_ERROR, FindingScorer, packable
from kneec.oof.selection.local_search import LocalSearch
from kneec.oof.selection.objective import Objective, finding_scorers
from kneec.oof.selection.search import Search
from kneec.oof.selection.selector import Selector
from kneec.oof.selection.smoothing import smoothed
from kneec.spec.catalog import load_catalog
from kneec.spec.spec import load_spec
from tests.support.banks import bank_project, edit_family, write_spec


@pytest.mark.parametrize("references", [1, 2, 3])
@pytest.mark.parametrize("levels", [2, 16, 2**16])
def test_packed_keys_give_the_auc_of_each_sum(references, levels):
    random = np.random.default_rng(levels)
    labels = random.integers(-1, 2, (references, 701)).astype(np.int8)
    values = packable(
        (random.integers(levels, size=(7, 701)) + (labels[0] == 1) * levels // 2).astype(np.float32)
    )
    weights = random.dirichlet(np.ones(references))
    scores = FindingScorer(values, labels, weights.tolist()).scores([((0, 1), range(7)), ((), [3])])
    sums = [*(values[0] + values[1] + values), values[3]]
    assert scores == pytest.approx([weights @ [auc(s, each) for each in labels] for s in sums], abs=TIE_ERROR)


def test_any_set_is_priced_as_build_prices_it(tmp_path):
    path = bank_project(tmp_path, [0.05, 0.1, 2, 3, 1], groups=3, studies=10)
    frozen = {"encoder": "resnet50", "encoder_weights": {"source": "mine", "file": "shared.pt"}}
    for name in ("f1", "f4"):
        edit_family(path, name, **frozen, seconds_per_study=None)
    names = [f"f{index}" for index in range(5)]
    catalogs = {path: load_catalog(path)}
    prices = Prices(catalogs[path], names)
    for chosen in (frozenset(each) for size in (1, 2, 3, 5) for each in combinations(range(5), size)):
        spec = load_spec(write_spec(tmp_path, "chosen", [names[f] for f in chosen]), catalogs=catalogs)
        cost, quick = estimate(spec.plan(), spec.catalog.profile), prices.quick(chosen)
        assert prices.exact(chosen) == cost
        assert (quick.total, quick.host_gib, quick.gpu_gib) == pytest.approx(
            (cost.total, cost.host_gib, cost.gpu_gib)
        )
        for budget in (Budget(prices, cost.total + extra) for extra in (0, 1, 25)):
            others = sorted(set(range(5)) - chosen)
            assert budget.fits(chosen)
            assert list(budget.beside(chosen, others)) == [f for f in others if budget.fits(chosen | {f})]
        assert not Budget(prices, np.nextafter(cost.total, 0)).fits(chosen)


@pytest.mark.parametrize("seed", range(4))
def test_on_pools_of_twelve_the_search_comes_close_to_the_exhaustive_optimum(tmp_path, seed):
    seconds = np.exp(np.random.default_rng(seed).uniform(0, 2.5, 12))
    pool = Selector(bank_project(tmp_path, seconds, groups=4, studies=300, seed=seed)).pool
    columns = np.stack([pool.bank.values(table).T for table in pool.tables.values()], axis=1)
    values = [packable(finding.astype(np.float32)) for finding in columns]
    scorers = list(finding_scorers(values, pool.bank.primary_labels, np.ones(300, bool)).values())
    prices, masks = Prices(pool.catalog, list(pool.tables)), np.arange(4096)
    rosters = [tuple(f for f in range(12) if mask >> f & 1) for mask in range(1, 4096)]
    minutes = np.array([np.inf, *(prices.quick(frozenset(roster)).total for roster in rosters)])
    flat = np.array([[0, *Objective([scorer]).scores(rosters).values()] for scorer in scorers])
    best_within = flat.copy()
    for family in range(12):
        having = masks[masks >> family & 1 == 1]
        best_within[:, having] = np.maximum(best_within[:, having], best_within[:, having ^ 1 << family])
    modes = ((flat, [Objective(scorers)]), (best_within, [Objective([scorer]) for scorer in scorers]))
    for cap in (90, 180, 360):
        budget = Budget(prices, cap)
        affordable = frozenset(budget.beside(frozenset(), range(12)))
        for table, objectives in modes:
            (choice,) = Search(objectives, budget, affordable, frozenset(), weighted=False).run()
            assert budget.fits(choice.families)
            assert choice.score == pytest.approx(table.sum(axis=0)[minutes <= cap].max(), abs=0.0002)


def test_smoothed_weights_do_better_on_new_studies_and_leave_out_a_useless_family():
    gains = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        labels = (random.random(8000) < 0.3).astype(np.int8)
        errors = random.uniform(0.8, 3, (20, 1)) * random.normal(size=(20, 8000)) + random.normal(size=8000)
        values = packable(np.vstack([labels + errors, random.normal(size=8000) - labels]).astype(np.float32))
        objective = Objective([FindingScorer(values[:, :800], labels[None, :800], [1])])
        climbed = LocalSearch(objective, (), weighted=True).improve((), range(20))
        smooth = smoothed(objective, climbed, list(range(21)), [])
        assert 20 not in smooth
        gains.append(
            np.diff([auc(values[list(r), 800:].sum(axis=0), labels[800:]) for r in (climbed, smooth)])
        )
    assert np.mean(gains) > 0


def test_a_long_rosters_score_does_not_depend_on_what_was_scored_before():
    draw = np.random.default_rng(0)
    values = packable(draw.random((60, 500), np.float32) ** 8)
    labels = draw.integers(0, 2, (1, 500)).astype(np.int8)
    scorer = FindingScorer(values, labels, [1])
    for _ in range(40):
        *roster, extra = draw.permutation(60)[: draw.integers(18, 60)].tolist()
        candidate = [(tuple(sorted(roster)), [extra])]
        (score,) = scorer.scores(candidate)
        assert score == FindingScorer(values, labels, [1]).scores(candidate)[0]
        assert score == pytest.approx(roc_auc_score(labels[0], values[[*roster, extra]].sum(0)), abs=1e-4)
