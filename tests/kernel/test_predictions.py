"""The rendered kernel predicts what the plain oracle does."""

import hashlib
import re

import numpy as np
import pytest
import torch
from scipy.special import expit, logit
from scipy.stats import rankdata

from tests.support.kernels import BUILT_IN
from tests.support.oracle_runs import Oracle

SPEC = {
    "families": ["window", "ranked", "slot", "own"],
    "weights": {"window": 4, "ranked": 3, "slot": 2, "own": 1},
    "blends": {
        "ranked": {"families": ["gated", "odds"], "reducer": "rank"},
        "odds": {"families": ["window_bag", "token"], "reducer": "logit", "fold_reducer": "prob"},
    },
    "per_finding": {"Fracture": ["slot"]},
}
ROUTES = {
    "one lane": {"devices": "cpu", "competition": "{}", "dataset": "datasets/organizations/tester/{}"},
    "two lanes": {"devices": "cpu,cpu", "competition": "competitions/{}", "dataset": "{}"},
}


@pytest.fixture(scope="module")
def runs(shared_zoo):
    plan = shared_zoo.plan(**SPEC)
    return {name: shared_zoo.run(plan, keep_volumes=True, **route) for name, route in ROUTES.items()}


@pytest.fixture(params=ROUTES)
def run(request, runs):
    return runs[request.param]


def test_pixels_and_members_agree_with_the_oracle(shared_zoo, run):
    oracle = Oracle(shared_zoo, run.plan)
    assert {plain.family.name for plain in oracle.families} == set(BUILT_IN)
    assert len(run.submission) == 4
    for study in run.submission:
        assert oracle.sees_the_same(run, study)
        assert oracle.gap(run, study) < 1e-3


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_wrong_crop_fails_the_same_comparison(shared_zoo, runs, name):
    run, plan = runs["one lane"], shared_zoo.plan([name])
    (group,) = plan.groups
    wrong = group.model_copy(update={"input": group.input.model_copy(update={"crop_mm": 105})})
    oracle = Oracle(shared_zoo, plan.model_copy(update={"groups": (wrong,)}))
    assert not any(oracle.sees_the_same(run, study) for study in run.submission)
    assert min(oracle.gap(run, study) for study in run.submission) > 1e-3


@pytest.mark.parametrize(("name", "windows"), [("window", 8), ("gated", 8), ("window_bag", 1), ("slot", 2)])
def test_one_window_fewer_fails_the_same_comparison(shared_zoo, runs, name, windows):
    run, oracle = runs["one lane"], Oracle(shared_zoo, shared_zoo.plan([name], windows={name: windows}))
    assert min(oracle.gap(run, study) for study in run.submission) > 1e-3


def test_the_submission_is_the_declared_blend(run):
    def mean(family):
        rows = [
            [p for name, p in each.items() if name.startswith(f"{family}/")] for each in run.members.values()
        ]
        return np.mean(rows, axis=1, dtype=np.float64)

    odds = expit((logit(mean("window_bag")) + logit(mean("token"))) / 2)
    ranked = (rankdata(mean("gated"), axis=0) + rankdata(odds, axis=0)) / 2 / 4
    expected = 0.4 * mean("window") + 0.3 * ranked + 0.2 * mean("slot") + 0.1 * mean("own")
    expected[:, -1] = mean("slot")[:, -1]
    np.testing.assert_allclose(list(run.submission.values()), expected, atol=1e-12)


def test_the_lanes_share_the_studies_and_change_no_result(runs):
    one, two = runs.values()
    assert [lane.studies > 0 for lane in two.receipt.lanes] == [True, True]
    np.testing.assert_allclose(list(two.submission.values()), list(one.submission.values()), atol=1e-5)


def test_the_receipt_says_what_was_executed(shared_zoo, run):
    receipt, plan = run.receipt, run.plan
    assert receipt.plan == plan.sha256
    assert {m.name: (m.studies, m.windows) for m in receipt.members} == {
        member.name: (4, [family.windows]) for family in plan.families for member in family.members
    }
    assert {digest for member in receipt.members for digest in member.hashes.values()} == {
        hashlib.sha256(path.read_bytes()).hexdigest() for path in shared_zoo.weights.iterdir()
    }
    assert receipt.contributors["Fracture"] == ["slot/0"]
    assert len(receipt.contributors["ACL"]) == len(plan.members) == 8
    assert receipt.seconds.reading.keys() == {group.name for group in plan.groups}
    assert receipt.seconds.computing.keys() == {family.name for family in plan.families}
    assert receipt.versions["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert receipt.peak_host_bytes > 10**8
    assert re.search(r"3/4 studies, projected finish after [\d.]+ min", run.log)
