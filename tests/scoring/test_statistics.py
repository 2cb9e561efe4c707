"""AUC, intervals and pair counts, against scikit-learn, scipy and brute force."""

import numpy as np
import pytest
import scipy.stats
from sklearn.metrics import roc_auc_score

from kneec.oof.scoring.auc import auc, primary_score
from kneec.oof.scoring.bootstrap import paired_contrast, resampled_sums
from kneec.oof.scoring.pairs import PairCounter


def sample(seed, studies, levels=None, findings=1, shifts=(1.0, 0.7)):
    """Two correlated arms, and labels of which a fifth are missing."""
    random, shape = np.random.default_rng(seed), (studies, findings)
    truth, shared = random.random(shape) < 0.3, random.normal(size=shape)
    arms = [shift * truth + (shared + random.normal(size=shape)) / 2**0.5 for shift in shifts]
    labels = np.where(random.random(shape) < 0.2, -1, truth).astype(np.int8)
    return [np.round(arm * levels) if levels else arm for arm in arms], labels


@pytest.mark.parametrize("levels", [None, 20, 1, 0.3, 1e-9])
def test_auc_is_scikit_learns(levels):
    for seed in range(8):
        (scores, _), labels = sample(seed, 40 + 150 * seed, levels)
        expected = roc_auc_score(labels[labels >= 0], scores[labels >= 0])
        assert auc(scores[:, 0], labels[:, 0]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("studies", "levels"), [(300, None), (300, 1), (2**16 + 5, 2)])
def test_each_resample_is_the_auc_of_the_studies_drawn(studies, levels):
    (scores, _), labels = sample(1, studies, levels)
    drawn = np.random.default_rng(5).integers(studies, size=(6, studies))
    expected = [auc(scores[rows, 0], labels[rows, 0]) for rows in drawn]
    assert resampled_sums([(1, scores)], [labels], 6, seed=5)[0, 0] == pytest.approx(expected, abs=1e-12)


def test_the_interval_agrees_with_scipys_paired_bootstrap():
    (a, b), labels = sample(2, 400, levels=3, findings=2)

    def difference(rows):
        return primary_score(a[rows], [labels[rows]]) - primary_score(b[rows], [labels[rows]])

    options = {"n_resamples": 3000, "vectorized": False, "method": "percentile", "random_state": 9}
    low, high = scipy.stats.bootstrap((np.arange(400),), difference, **options).confidence_interval
    ours = paired_contrast([(1, a), (-1, b)], [labels], 3000).primary
    assert ours.delta == pytest.approx(difference(np.arange(400)))
    assert (ours.low, ours.high) == pytest.approx((low, high), abs=0.06 * (high - low))


def test_about_95_percent_of_intervals_cover_the_true_difference():
    true = scipy.stats.norm.cdf(1.0 / 2**0.5) - scipy.stats.norm.cdf(0.7 / 2**0.5)
    covered = []
    for seed in range(400):
        (a, b), labels = sample(seed, 250)
        interval = paired_contrast([(1, a), (-1, b)], [labels], 400, seed).primary
        covered.append(interval.low <= true <= interval.high)
    assert 0.92 <= np.mean(covered) <= 0.975


def test_intervals_repeat_for_a_seed():
    (a, b), labels = sample(3, 100)
    first, again, other = (paired_contrast([(1, a), (-1, b)], [labels], 200, seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("levels", [None, 3, 0.5])
def test_fixed_and_broken_pairs_are_those_of_brute_force(levels):
    for seed in range(30):
        arms, labels = sample(seed, 1 + seed**2, levels)
        before, after = (np.sign(arm[labels == 1][:, None] - arm[labels == 0]) / 2 for arm in arms)
        expected = (np.maximum(after - before, 0).sum(), np.maximum(before - after, 0).sum())
        assert PairCounter(arms[1][:, 0], labels[:, 0]).fixed_and_broken(arms[0][:, 0]) == expected
