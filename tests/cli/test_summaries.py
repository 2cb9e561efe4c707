"""`plan`, `score` and `select` lead with the answer, and fit one screen."""

import textwrap

import pytest

from kneec.cli.views.tables import console, weights_table
from tests.support.small_catalog import command

PAIR = "specs/pair_prob.yaml"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    command("init", folder)
    return folder


@pytest.mark.parametrize(
    ("arguments", "answer", "breakdown"),
    [
        (["plan", PAIR], "minutes on Kaggle for 1,322 studies, which fits", "Where the time goes"),
        (["score", PAIR], "pair-prob  0.8", "Lateral Meniscus"),
        (["select", "--cap", 300, "--baseline", PAIR], "Chose ", "chosen on the other folds"),
    ],
    ids=["plan", "score", "select"],
)
def test_the_answer_comes_first_and_detail_on_request(project, monkeypatch, arguments, answer, breakdown):
    monkeypatch.chdir(project)
    summary = command(*arguments)
    assert answer in "".join(summary.stdout.splitlines()[:3])
    assert sum(len(textwrap.wrap(line, 80)) or 1 for line in summary.output.splitlines()) <= 24
    assert breakdown not in summary.stdout
    assert breakdown in command(*arguments, "--detail").stdout


def test_findings_are_named_in_full_and_equal_rows_are_folded(capsys):
    weights = {name: {"a": 1, "b": 1} for name in ("ACL", "MCL", "Effusion", "Fracture")}
    weights |= {"Medial Meniscus": {"a": 1, "b": 0}, "Lateral Meniscus": {"a": 2}}
    console().print(weights_table(weights))
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[2:]] == [
        "Medial Meniscus, Lateral Meniscus a 100%",
        "the other 4 findings a 50%, b 50%",
    ]
