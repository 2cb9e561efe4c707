"""Every key of a spec, against weights worked by hand."""

import random
from pathlib import Path

import pytest
import yaml

from kneec import load_spec
from kneec_runtime.plan import Plan, family_shares

PAIR = "families: [alpha, beta]\nreducer: prob\n"
EXAMPLES = Path(__file__).parents[2] / "specs"


def shares(plan, finding="MCL"):
    column = plan.competition.findings.index(finding)
    found = {name: weights[column] for name, weights in family_shares(plan.blends).items()}
    return pytest.approx({name: weight for name, weight in found.items() if weight})


def test_defaults(folder):
    plan = folder.plan(PAIR)
    assert (plan.name, plan.cap, plan.trial, plan.max_failed) == ("my-spec", 540, False, 0.01)
    assert [member.name for member in plan.members] == ["alpha/0", "alpha/1", "beta/0", "beta/1", "beta/2"]
    assert plan.blends[0].fold_reducer is None


def test_settings_reach_the_plan(folder):
    plan = folder.plan(PAIR + "name: other-one\ncap: 90.5\ntrial: true\nmax_failed: 1e-3\nfold_reducer: rank")
    assert (plan.name, plan.cap, plan.trial, plan.max_failed) == ("other-one", 90.5, True, 0.001)
    assert (plan.blends[0].reducer, plan.blends[0].fold_reducer) == ("prob", "rank")


def test_a_familys_weight_is_split_among_its_members(folder):
    expected = {"alpha/0": 1 / 4, "alpha/1": 1 / 4, "beta/0": 1 / 6, "beta/1": 1 / 6, "beta/2": 1 / 6}
    assert folder.plan(PAIR).member_shares()["ACL"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("weights", "alpha"),
    [("{alpha: 3, beta: 1}", 0.75), ("{beta: 9e-3, alpha: 1e-3}", 0.1), ("per_member", 0.4)],
)
def test_weights_are_relative(folder, weights, alpha):
    assert shares(folder.plan(f"{PAIR}weights: {weights}")) == {"alpha": alpha, "beta": 1 - alpha}


def test_all_is_every_family(folder):
    plan = folder.plan("families: all\nreducer: rank\nweights: per_member")
    assert shares(plan) == {"alpha": 2 / 6, "beta": 3 / 6, "gamma": 1 / 6}


def test_a_finding_has_its_own_roster_from_any_family(folder):
    plan = folder.plan(
        PAIR + "per_finding:\n  ACL: {gamma: 3, beta: 1, alpha: 0}\n  Fracture: [alpha, gamma]"
    )
    assert shares(plan, "ACL") == {"gamma": 0.75, "beta": 0.25}
    assert shares(plan, "Fracture") == {"alpha": 0.5, "gamma": 0.5}
    assert shares(plan, "MCL") == {"alpha": 0.5, "beta": 0.5}
    assert "gamma/0" not in plan.member_shares()["MCL"]


def test_a_specialist_may_have_no_default_weight(folder):
    plan = folder.plan(PAIR + "weights: {alpha: 1, beta: 0}\nper_finding: {ACL: [beta]}")
    assert (shares(plan, "ACL"), shares(plan, "MCL")) == ({"beta": 1}, {"alpha": 1})


@pytest.mark.parametrize("typed", ["Baker's", "bakers", "BAKER’S", '"baker`s"', "Baker\u02bcs"])
def test_findings_match_whatever_their_case_or_apostrophe(folder, typed):
    assert shares(folder.plan(f"{PAIR}per_finding: {{{typed}: [gamma]}}"), "Baker's") == {"gamma": 1}


NESTED = """
families: [outer, alpha]
reducer: rank
weights: {outer: 4, alpha: 1}
blends:
  outer: {families: [inner, gamma], reducer: logit, per_finding: {ACL: [gamma]}}
  inner: {families: [alpha, beta], reducer: prob, weights: {alpha: 1, beta: 3}}
"""


def test_weights_multiply_down_nested_blends(folder):
    plan = folder.plan(NESTED)
    assert shares(plan) == {"alpha": 0.2 + 0.8 * 0.5 * 0.25, "beta": 0.8 * 0.5 * 0.75, "gamma": 0.4}
    assert shares(plan, "ACL") == {"alpha": 0.2, "gamma": 0.8}
    assert [(b.name, b.reducer) for b in plan.blends] == [("inner", "prob"), ("outer", "logit"), ("", "rank")]


def test_a_member_of_two_blends_runs_once(folder):
    assert [member.name for member in folder.plan(NESTED).members].count("alpha/0") == 1


def test_per_member_counts_the_members_of_a_blend(folder):
    text = "families: [both, gamma]\nreducer: prob\nweights: per_member\n"
    plan = folder.plan(text + "blends: {both: {families: [alpha, beta], reducer: prob, weights: per_member}}")
    assert list(plan.member_shares()["ACL"].values()) == pytest.approx([1 / 6] * 6)


def test_windows_replace_the_familys_own_and_scale_its_price(folder):
    folder.family(windows=10, seconds_per_study=2)
    beta, net = folder.plan("families: [net, beta]\nreducer: prob\nwindows: {net: 4}").families
    assert (net.windows, net.seconds_per_study, beta.windows) == (4, pytest.approx(0.8), 13)


def test_the_catalog_is_found_from_the_spec(folder):
    (folder.path / "deep").mkdir()
    (spec := folder.path / "deep" / "Deep_One.yaml").write_text(PAIR + "catalog: ..\\catalog.yaml")
    assert load_spec(spec).plan().name == "deep-one"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PAIR.replace("\n", "\r\n"),
        "---\nreducer: 'prob'  # mean\nfamilies:\n- beta\n- \"alpha\"\n...\n",
        '{"families": ["alpha", "beta"], "reducer": "prob", "format": 1}',
        PAIR + "weights: {alpha: .5, beta: 5e-1}\ncap: 540\ntrial: False",
        PAIR + "blends:\n#  old: {}\nper_finding:\nwindows:\nweights:\n",
    ],
)
def test_other_spellings_give_the_same_plan(folder, text):
    assert folder.plan(text) == folder.plan(PAIR)


def test_order_and_scale_leave_no_trace(folder):
    draw = random.Random(0)
    for _ in range(15):
        weights = {name: draw.randint(1, 99) for name in ("alpha", "beta", "gamma")}
        plans = []
        for scale in (1, 1000):
            names = draw.sample(list(weights), 3)
            scaled = {name: weights[name] / scale for name in names}
            spec = {"families": names, "reducer": "rank", "weights": scaled}
            plans.append(folder.plan(yaml.safe_dump(spec, sort_keys=False)))
        assert plans[0].sha256 == plans[1].sha256
        assert sum(plans[0].member_shares()["ACL"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "members", "groups"),
    [("pair_prob", 10, 2), ("first_trial", 25, 2), ("public_raptor", 4, 3), ("public_stack", 34, 6)],
)
def test_example_specs(name, members, groups):
    plan = load_spec(EXAMPLES / f"{name}.yaml").plan()
    assert (len(plan.members), len(plan.groups)) == (members, groups)
    assert Plan.model_validate_json(plan.model_dump_json()) == plan
    assert not name.startswith("public") or not any(mount.upload for mount in plan.mounts)
