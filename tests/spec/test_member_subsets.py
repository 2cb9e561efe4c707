"""A spec that runs some of a family's members."""

import pytest

import kneec
from kneec.workflows.run.oof import save_oof
from tests.support.banks import bank_project, edit_family, refusal, run, run_json, write_spec

PAIR = "families: [alpha, beta]\nreducer: prob\n"


def test_the_chosen_members_keep_their_names_files_and_dataset(folder):
    whole, some = folder.plan(PAIR), folder.plan(PAIR + "members: {beta: [2, 0]}")
    assert some.members == tuple(member for member in whole.members if member.name != "beta/1")
    assert some.member_shares()["ACL"] == {"alpha/0": 0.25, "alpha/1": 0.25, "beta/0": 0.25, "beta/2": 0.25}
    assert folder.plan(PAIR + "members: {beta: [2, 1, 0]}").sha256 == whole.sha256
    counted = folder.plan(PAIR + "weights: per_member\nmembers: {beta: [1]}").member_shares()["ACL"]
    assert counted == pytest.approx({"alpha/0": 1 / 3, "alpha/1": 1 / 3, "beta/1": 1 / 3})


@pytest.mark.parametrize(
    ("typed", "message", "column"),
    [
        ("{beta: [0, 3]}", "beta has no member 3", 21),
        ("{beta: [1, 1]}", "beta/1 is listed twice", 21),
        ("{gamma: [0]}", "gamma is not in this ensemble", 11),
        ("{betta: [0]}", "unknown family 'betta'", 11),
    ],
)
def test_mistakes_are_reported_where_they_stand(folder, typed, message, column):
    problem = folder.problem(f"{PAIR}members: {typed}")
    assert (problem.message, problem.place.line, problem.place.column) == (message, 3, column)


@pytest.mark.parametrize("typed", ["[]", "[-1]", "2"])
def test_anything_but_a_list_of_numbers_is_refused(folder, typed):
    assert folder.problem(f"{PAIR}members: {{beta: {typed}}}").place.line == 3


@pytest.fixture
def specs(tmp_path):
    bank_project(tmp_path, [5, 5])
    return write_spec(tmp_path, "whole", "all"), write_spec(
        tmp_path, "partial", "all", members={"f1": [0, 2]}
    )


def test_it_is_priced_and_diffed(specs):
    whole, partial = (run_json("plan", spec)["minutes"]["gpu"] for spec in specs)
    assert partial == pytest.approx(whole * 7 / 10, rel=0.02)
    diff = run_json("diff", *specs)
    assert (diff["members"]["removed"], diff["auc"]) == (["f1/1", "f1/3", "f1/4"], None)
    assert diff["minutes"]["new"] < diff["minutes"]["old"]


def test_every_score_says_that_oof_cannot_show_it(specs, tmp_path):
    (whole, partial), setting, catalog = specs, "`members: {f1: [0, 2]}`", tmp_path / "catalog.yaml"
    assert run_json("score", partial)["specs"][0]["unmeasured"] == [setting]
    assert setting in refusal("score", "--catalog", catalog, "--contrast", "whole - partial")
    assert run_json("select", catalog, "--baseline", partial)["baseline"]["unmeasured"] == [setting]
    reweighted = write_spec(tmp_path, "reweighted", "all", members={"f1": [0, 2]}, weights="per_member")
    for old, new in ((whole, partial), (partial, reweighted)):
        assert "the choice of members of f1" in run("diff", old, new).stdout
        assert "the choice of members of f1" in run("diff", old, new, "--format", "json").stdout
    kneec.write_report(catalog, tmp_path / "report.html", caps=[200])
    assert f"scored without {setting}" in (tmp_path / "report.html").read_text()


def test_an_oof_run_never_replaces_the_table_with_a_partial_one(specs, tmp_path):
    edit_family(tmp_path / "catalog.yaml", "f1", trained_on="folds.csv")
    table = (tmp_path / "oof/f1.csv").read_bytes()
    assert "f1's OOF table must come from all its members" in refusal(
        "run", specs[1], "--oof", "--force", "--data", tmp_path
    )
    with pytest.raises(kneec.InputError, match="only some members of f1"):
        save_oof(kneec.load_spec(specs[1]), tmp_path, force=True)
    assert (tmp_path / "oof/f1.csv").read_bytes() == table
