"""Formats, gates and bad input."""

import json
import subprocess
import sys

import pytest

import kneec
from tests.diff.projects import PAIR, project
from tests.support.banks import run
from tests.support.git import commit

TRIO = [*PAIR, "dino_base"]


@pytest.fixture
def compared(tmp_path):
    def compared(old, new, *options):
        return run("diff", old.write(tmp_path / "old"), new.write(tmp_path / "new"), *options)

    return compared


def test_json_carries_the_diff_as_data(compared, tmp_path):
    data = json.loads(compared(project(), project("coupled64", "dino_base"), "--format", "json").stdout)
    assert (data["format"], data["changed"], data["auc"]) == (1, True, None)
    assert data["members"]["added"] == [f"dino_base/{index}" for index in range(5)]
    assert data["members"]["removed"] == [f"gated80/{index}" for index in range(5)]
    assert data["groups"] == {"added": ["slots12"], "removed": ["stack80"]}
    assert data["weights"]["ACL"] == {"dino_base": {"old": 0, "new": 0.5}, "gated80": {"old": 0.5, "new": 0}}
    for side in "old", "new":
        plan = json.loads(run("plan", tmp_path / side / "spec.yaml", "--format", "json").stdout)
        assert data["minutes"][side] == pytest.approx(plan["minutes"]["total"])
        assert data[side]["headroom"] == pytest.approx(plan["headroom"])
        assert data[side]["memory_gib"] == pytest.approx(plan["memory_gib"])


def test_the_python_api_gives_the_same_diff(tmp_path):
    one = kneec.diff_specs(project().write(tmp_path / "old"), project(*TRIO).write(tmp_path / "new"))
    assert one.changed
    assert len(one.members.added) == 5


UNPRICED = project(*PAIR, "new").edited({"catalog.families.new": {"oof": "new.csv"}})


@pytest.mark.parametrize(
    ("new", "options", "complaint"),
    [
        (project(*TRIO, cap=10), [], None),
        (project(), ["--fail-on", "change"], None),
        (project(reducer="rank"), ["--fail-on", "change"], "--fail-on change"),
        (project(*TRIO), ["--fail-on", "over-cap"], None),
        (project(cap=10), ["--fail-on", "over-cap"], "over the cap of 10"),
        (project(cap=10, trial=True), ["--fail-on", "over-cap"], "over the cap of 10"),
        (project(cap=10, trial=True), ["--fail-on", "unbuildable"], None),
        (project(cap=10), ["--fail-on", "unbuildable"], "does not fit"),
        (project(*TRIO), ["--max-added-minutes", "500"], None),
        (project(*TRIO), ["--max-added-minutes", "1"], "more than 1 "),
        (project(reducer="rank"), ["--max-added-minutes", "0"], None),
        (project("gated80"), ["--max-added-minutes", "-1"], None),
        (project(), ["--max-added-minutes", "-1"], "more than -1 "),
        (UNPRICED, ["--max-added-minutes", "500"], "new has no price"),
        (UNPRICED, ["--fail-on", "over-cap"], "new has no price"),
        (UNPRICED, ["--fail-on", "unbuildable"], "new has only OOF"),
    ],
)
def test_a_gate_exits_1_after_showing_the_diff(compared, new, options, complaint):
    result = compared(project(), new, *options)
    assert result.stdout.startswith("knees ")
    assert result.exit_code == (1 if complaint else 0)
    assert complaint in result.stderr if complaint else not result.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give two specs"),
        (["spec.yaml"], "give two specs"),
        (["spec.yaml", "sepc.yaml"], "there is no spec sepc.yaml\nhelp: did you mean spec.yaml?"),
        (["spec.yaml", "bad/spec"], "did you mean bad/spec.yaml?"),
        (["spec.yaml", "."], "cannot read ."),
        (["spec.yaml", "bad/spec.yaml"], "did you mean 'coupled64'?"),
        (["bad/spec.yaml", "spec.yaml"], "did you mean 'coupled64'?"),
        (["spec.yaml", "spec.yaml", "--max-added-minutes", "nan"], "needs a number"),
        (["main:spec.yaml", "spec.yaml"], "is not in a git repository"),
        (["main:~no-such-user/spec.yaml", "spec.yaml"], "is not in a git repository"),
        (["--base", "main"], "is not in a git repository"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(arguments, complaint, tmp_path, monkeypatch):
    project().write(tmp_path)
    project("coupled46").write(tmp_path / "bad")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    result = run("diff", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_weights_in_the_home_of_someone_who_is_not_here_are_no_error(compared):
    old = project().edited({"catalog.sources.mine.local": "~no-such-user/weights"})
    assert "no change" in compared(old, old).stdout


def test_it_runs_no_code_of_either_side_and_imports_nothing_heavy(tmp_path):
    def leaving_a_trace(name):
        one = project("own")
        one.others = {file: f"open({name!r}, 'w')\n{text}" for file, text in one.others.items()}
        return one

    leaving_a_trace("old.ran").write(tmp_path)
    commit(tmp_path)
    leaving_a_trace("new.ran").write(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "kneec", "diff", "--base", "main"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    assert "+open('new.ran', 'w')" in done.stdout
    assert not list(tmp_path.rglob("*.ran"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"net", "crop", "torch", "numpy", "kaggle", "matplotlib", "jinja2", "rich"}
