"""The built-in profile against the published timings."""

import pytest

from benchmarks import published_runs
from kneec.spec.catalog import built_in_profile


def test_the_general_rates_are_the_fitted_ones():
    profile = built_in_profile()
    rates = profile.gmac_per_second.value, profile.traffic_gb_per_second.value
    assert rates == pytest.approx(published_runs.fit_rates(), rel=0.01)


@pytest.mark.parametrize("run", published_runs.RUNS, ids=lambda run: run.name)
def test_no_published_run_is_priced_wrongly_by_a_factor_of_two(run, tmp_path):
    assert 0.5 < published_runs.planned_cost(run, tmp_path).total / run.minutes < 2
