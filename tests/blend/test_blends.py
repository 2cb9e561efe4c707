"""The blend against cases worked by hand, and against scipy."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import rankdata

from kneec_runtime.blend import blend_held_out, blend_members
from kneec_runtime.plan import ROOT, Blend, Term, reducer_names


def blend(reducer, weights, fold_reducer=None, name=ROOT):
    terms = tuple(Term(source=source, weights=np.atleast_1d(w).tolist()) for source, w in weights.items())
    return Blend(name=name, reducer=reducer, fold_reducer=fold_reducer, terms=terms)


def one_finding(*blends, **families):
    """Each family is a list of members, and each member a list of studies."""
    arrays = {name: np.array(members)[..., None] for name, members in families.items()}
    return pytest.approx(blend_members(blends, arrays)[:, 0].tolist(), rel=1e-8, abs=0)


def test_prob_is_the_weighted_mean():
    assert one_finding(blend("prob", {"a": 0.75, "b": 0.25}), a=[[0.2, 1]], b=[[0.6, 0]]) == [0.3, 0.75]


def test_logit_is_the_geometric_mean_of_the_odds():
    # Odds of 9 and 1 give 3; odds of 4 and 1/4 give 1.
    assert one_finding(blend("logit", {"a": 0.5, "b": 0.5}), a=[[0.9, 0.8]], b=[[0.5, 0.2]]) == [0.75, 0.5]


def test_logit_clips_certainty():
    assert one_finding(blend("logit", {"a": 1}), a=[[0, 1e-9, 2e-7, 1]]) == [1e-7, 1e-7, 2e-7, 1 - 1e-7]
    assert one_finding(blend("logit", {"a": 0.5, "b": 0.5}), a=[[0.0]], b=[[1.0]]) == [0.5]


def test_rank_averages_ties_and_divides_by_the_count():
    assert one_finding(blend("rank", {"a": 1}), a=[[0.9, 0.0, 0.9, 0.3, 0.0]]) == [0.9, 0.3, 0.9, 0.6, 0.3]
    assert one_finding(blend("rank", {"a": 1}), a=[[0.4]]) == [1]


def test_rank_keeps_the_smallest_float32_steps_apart():
    members = np.array([[0, 1e-38, 1 - 2**-24, 1]], np.float32)
    assert one_finding(blend("rank", {"a": 1}), a=members) == [0.25, 0.5, 0.75, 1]


def test_sums_that_are_equal_on_paper_tie():
    tree = blend("prob", {"a": 0.5, "b": 0.5}, name="inner"), blend("rank", {"inner": 1})
    assert 0.1 / 2 + 0.2 / 2 != 0.3 / 2
    assert one_finding(*tree, a=[[0.1, 0.3]], b=[[0.2, 0.0]]) == [0.75, 0.75]


def test_a_flat_mean_of_ten_is_the_mean_of_two_means_of_five():
    a, b = [[0.1], [0.2], [0.3], [0.4], [0.5]], [[0.6], [0.6], [0.8], [1.0], [1.0]]
    assert one_finding(blend("prob", {"ten": 1}), ten=a + b) == [0.55]
    assert one_finding(blend("prob", {"a": 0.5, "b": 0.5}, "prob"), a=a, b=b) == [0.55]


def test_with_unequal_families_it_is_not():
    a, b = [[0.1], [0.2], [0.3]], [[1.0]]
    assert one_finding(blend("prob", {"four": 1}), four=a + b) == [0.4]
    assert one_finding(blend("prob", {"a": 0.5, "b": 0.5}), a=a, b=b) == [0.6]
    assert one_finding(blend("prob", {"a": 0.75, "b": 0.25}), a=a, b=b) == [0.4]


def test_fold_reducer_makes_a_family_one_source():
    # The members rank the studies 1 2 3 and 3 1 2; their mean, .5 .2 .3, ranks them 3 1 2.
    a = [[0.1, 0.2, 0.3], [0.9, 0.2, 0.3]]
    assert one_finding(blend("rank", {"a": 1}), a=a) == [4 / 6, 3 / 6, 5 / 6]
    assert one_finding(blend("rank", {"a": 1}, "prob"), a=a) == [1, 1 / 3, 2 / 3]
    assert one_finding(blend("prob", {"a": 1}, "rank"), a=a) == [4 / 6, 3 / 6, 5 / 6]
    assert one_finding(blend("prob", {"a": 1}, "logit"), a=[[0.9], [0.5]]) == [0.75]


def test_each_finding_has_its_own_weights():
    families = {"a": np.full((1, 1, 3), 0.2), "b": np.full((1, 1, 3), 0.6)}
    result = blend_members((blend("prob", {"a": [1, 0, 0.5], "b": [0, 1, 0.5]}),), families)
    assert result[0] == pytest.approx([0.2, 0.6, 0.4])


def test_a_held_out_table_is_one_source_whatever_fold_reducer_says():
    tables = {"a": np.array([[0.1], [0.2]]), "b": np.array([[0.9], [0.4]])}
    result = blend_held_out((blend("prob", {"a": 0.75, "b": 0.25}, "rank"),), tables)
    assert result[:, 0] == pytest.approx([0.3, 0.25])


def test_a_nested_tree_agrees_with_scipy():
    draw = np.random.default_rng(0)
    a, b = (draw.integers(1, 64, (count, 40, 2)).astype(np.float32) / 64 for count in (3, 2))
    tree = blend("logit", {"a": 0.3, "b": 0.7}, "prob", "inner"), blend("rank", {"inner": 0.6, "b": 0.4})
    inner = expit(0.3 * logit(a.mean(0, np.float64)) + 0.7 * logit(b.mean(0, np.float64)))
    expected = (
        0.6 * rankdata(inner.round(12), axis=0) + 0.4 * rankdata(b.astype(float), axis=1).mean(0)
    ) / 40
    result = blend_members(tree, {"a": a, "b": b})
    assert result.dtype == np.float64
    np.testing.assert_allclose(result, expected, rtol=1e-12)


@pytest.mark.parametrize("fold_reducer", [None, *reducer_names()])
@pytest.mark.parametrize("reducer", reducer_names())
def test_scores_stay_in_range_and_ignore_the_order_of_studies(reducer, fold_reducer):
    draw = np.random.default_rng(1)
    families = {name: draw.choice([0, 0.1, 0.5, 1], (3, 30, 2)) for name in "abc"}
    for members in families.values():
        members[:, 0] = 1
    tree, order = (blend(reducer, {"a": 0.34, "b": 0.56, "c": 0.1}, fold_reducer),), draw.permutation(30)
    result = blend_members(tree, families)
    assert result.min() >= 0 and result.max() <= 1
    shuffled = blend_members(tree, {name: members[:, order] for name, members in families.items()})
    np.testing.assert_array_equal(shuffled, result[order])
