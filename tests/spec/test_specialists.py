"""Families that predict only some findings, from the catalog to the blend."""

import numpy as np
import pytest
import yaml

from kneec import InputError
from kneec_runtime.blend import blend_held_out, member_coverage, member_influence, submission_scores
from tests.support.small_catalog import command

MENISCI = ["Lateral Meniscus", "Medial Meniscus"]


@pytest.fixture
def folder(folder):
    folder.family(
        "menisci", checkpoints="menisci{fold}.pt", folds=4, findings=["lateral_meniscus", MENISCI[1]]
    )
    return folder.family("bones", findings=["Fracture", "Medial Meniscus"])


def family_weights(plan, finding):
    weights = {}
    for member, share in plan.member_shares()[finding].items():
        weights[member.partition("/")[0]] = weights.get(member.partition("/")[0], 0) + share
    return pytest.approx(weights)


def test_the_others_weights_are_normalised_without_a_specialist(folder):
    plan = folder.plan(
        "families: [alpha, beta, menisci]\nreducer: prob\nweights: {alpha: 1, beta: 3, menisci: 4}"
    )
    assert plan.families[-1].findings == tuple(MENISCI)
    assert (
        "; predicts Lateral Meniscus, Medial Meniscus" in command("plan", folder.spec_path, "--detail").stdout
    )
    assert family_weights(plan, "ACL") == {"alpha": 1 / 4, "beta": 3 / 4}
    assert family_weights(plan, MENISCI[0]) == {"alpha": 1 / 8, "beta": 3 / 8, "menisci": 1 / 2}


def test_a_blend_of_specialists_covers_their_union_and_counts_the_members_of_each_finding(folder):
    plan = folder.plan(
        "families: [alpha, both]\nreducer: rank\nweights: per_member\n"
        "blends: {both: {families: [menisci, bones], reducer: logit, weights: per_member}}"
    )
    assert family_weights(plan, "ACL") == {"alpha": 1}
    assert family_weights(plan, "Fracture") == {"alpha": 2 / 3, "bones": 1 / 3}
    assert family_weights(plan, MENISCI[1]) == {"alpha": 2 / 7, "bones": 1 / 7, "menisci": 4 / 7}


@pytest.mark.parametrize("source", ["menisci", "inner"])
def test_naming_a_specialist_for_a_finding_that_it_lacks_is_an_error(folder, source):
    problem = folder.problem(
        "families: [alpha, inner]\nreducer: prob\nblends: {inner: {families: [menisci], reducer: prob}}\n"
        f"per_finding: {{ACL: [alpha, {source}]}}"
    )
    assert (problem.message, problem.place.line) == (f"{source} does not predict ACL", 4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"findings": ["ACL", "Fractur"]}, "unknown finding 'Fractur'"),
        ({"findings": ["ACL", "acl"]}, "acl is listed twice"),
        (
            {"findings": ["ACL"], "input": "slots5", "head": "slot_attention", "pooling": {"MCL": "max"}},
            "net does not predict MCL",
        ),
    ],
)
def test_mistakes_in_the_findings_are_reported(folder, keys, message):
    assert folder.family(**keys).problem().message == message


def test_an_uncovered_finding_stops_build_plan_and_run_but_not_training(folder):
    assert folder.plan("families: [menisci, bones]\nreducer: prob").families
    for result in (
        folder.build(),
        command("plan", folder.spec_path),
        command("run", folder.spec_path, "--synthetic", 1),
    ):
        assert result.exit_code == 2
        assert "no member of my-spec predicts ACL, MCL, Medial OA" in result.stderr
    assert not folder.output.exists()


def test_diff_shows_a_changed_order_of_outputs(folder, tmp_path):
    folder.spec("families: [alpha, menisci]\nreducer: prob")
    before = tmp_path / "before"
    before.mkdir()
    for path in (folder.spec_path, folder.catalog_path):
        (before / path.name).write_bytes(path.read_bytes())
    folder.family("menisci", checkpoints="menisci{fold}.pt", folds=4, findings=MENISCI[::-1])
    assert "menisci  findings " in command("diff", before / "my_spec.yaml", folder.spec_path).stdout


def random_roster(random, sources):
    chosen = random.permutation(sources)[: random.integers(1, len(sources) + 1)].tolist()
    weights = {name: int(random.integers(1, 9)) for name in chosen}
    return {
        "families": chosen,
        "reducer": str(random.choice(["prob", "rank", "logit"])),
        "fold_reducer": [None, "prob", "logit", "rank"][random.integers(4)],
        "weights": [weights, "per_member"][random.integers(2)],
    }


def test_in_any_tree_weights_add_to_one_and_the_kernels_blend_is_the_oof_blend(folder):
    findings, random, checked = (
        folder.plan("families: [alpha]\nreducer: prob").competition.findings,
        np.random.default_rng(0),
        0,
    )
    names = [f"s{index}" for index in range(4)]
    for _ in range(40):
        for name in names:
            own = random.permutation(findings)[: random.integers(1, 13)].tolist()
            folder.family(
                name, checkpoints=f"{name}_{{fold}}.pt", folds=int(random.integers(1, 4)), findings=own
            )
        blends = {"low": random_roster(random, names), "high": random_roster(random, [*names, "low"])}
        blends["high"] |= {"families": [*{*blends["high"]["families"], "low"}], "weights": None}
        spec = {**random_roster(random, names), "families": ["high", "alpha", "s0"], "weights": "per_member"}
        plan = folder.plan(yaml.safe_dump(spec | {"blends": blends}))
        covers, shares = member_coverage(plan), plan.member_shares()
        counted = np.array([[member.name in shares[f] for f in findings] for member in plan.members])
        assert [sum(own.values()) for own in shares.values()] == pytest.approx([1] * 12)
        assert (counted == covers).all()
        assert (member_influence(plan) == covers).all()
        # A family whose members agree is what an OOF table stands for, whichever way they are reduced.
        tables = {family.name: random.random((9, 12)) for family in plan.families}
        members = np.array([tables[member.name.partition("/")[0]] for member in plan.members])
        members = np.where(covers[:, None], members, np.nan)
        scores = submission_scores(plan, members)
        assert np.array_equal(scores, submission_scores(plan, np.nan_to_num(members, nan=0.9)))
        if all(blend.fold_reducer != "rank" for blend in plan.blends):
            held_out = {m.name.partition("/")[0]: own for m, own in zip(plan.members, members, strict=True)}
            assert scores == pytest.approx(blend_held_out(plan.blends, held_out), abs=1e-12)
            checked += 1
    assert checked >= 10


def test_a_family_with_only_oof_may_be_a_specialist(folder):
    folder.catalog(families={"table": {"oof": "table.csv", "findings": ["ACL"]}})
    with pytest.raises(InputError, match="has only OOF"):
        folder.plan("families: [alpha, table]\nreducer: prob")
