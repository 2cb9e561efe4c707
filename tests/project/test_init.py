"""`kneec init`, from the installation that runs the tests."""

import json
import re
import shlex
from pathlib import Path

import pytest

from kneec.spec.spec import load_spec
from kneec.workflows.init.contents import EXAMPLES, WORKFLOW
from tests.support.banks import run
from tests.support.git import commit, git

ROOT = Path(__file__).parents[2]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("options", [[], ["--no-bank"]])
def test_every_example_builds_at_once_into_the_repositorys_own_plan(here, options):
    assert "next: cd 'my project' && kneec build" in run("init", "my project", *options).stderr
    specs = [here / "my project/specs" / f"{name}.yaml" for name in EXAMPLES]
    assert run("build", *specs).exit_code == 0
    assert len(list(here.glob("build/*/kernel.py"))) == len(EXAMPLES)
    for spec in specs:
        assert load_spec(spec).plan() == load_spec(ROOT / "specs" / spec.name).plan()
    assert (here / "my project/specs/synthetic").exists() == (not options)


def test_the_commands_of_the_projects_readme_work_in_the_first_minute(here):
    run("init")
    commit(here)
    commands = [
        shlex.split(line, comments=True)
        for line in re.findall("^kneec (.*)", (here / "README.md").read_text(), re.M)
    ]
    assert {"plan", "build", "diff", "score", "select", "report"} <= {command[0] for command in commands}
    # `run` needs torch, and its own tests run this very plan.
    for command in (command for command in commands if command[0] != "run"):
        result = run(*command)
        assert result.exit_code == 0, (command, result.stderr)
        if command[0] in ("score", "select"):
            assert "SYNTHETIC" in result.stdout


def test_git_takes_all_of_the_project_and_none_of_the_users_data(here):
    run("init")
    written = {path.as_posix() for path in contents(here)}
    for name in (
        "weights/a.bin",
        "specs/oof/a.csv",
        "specs/labels/a.csv",
        "data/train.csv",
        "kaggle.json",
        "build/a/b",
    ):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text("private")
    commit(here)
    assert set(git(here, "ls-files").split("\n")) == written


def test_a_second_run_writes_nothing(here):
    run("init")
    again = run("init")
    assert (again.exit_code, again.stdout) == (0, "")
    assert "nothing to write" in again.stderr


def test_one_file_in_the_way_stops_all_writing_unless_forced(here):
    (here / "specs").mkdir()
    (here / "specs/catalog.yaml").write_text("mine")
    before = contents(here)
    result = run("init")
    assert result.exit_code == 2
    assert "will not overwrite specs/catalog.yaml" in result.stderr
    assert contents(here) == before
    assert run("init", "--force").exit_code == 0
    assert run("plan", "specs/pair_prob.yaml").exit_code == 0


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_a_file_where_a_folder_goes_is_never_replaced(here, options):
    (here / "specs").write_text("mine")
    result = run("init", *options)
    assert result.exit_code == 2
    assert "specs is a file" in result.stderr
    assert len(contents(here)) == 1


def test_an_existing_repository_keeps_its_readme_and_its_ignore_rules(here):
    (here / "README.md").write_text("mine")
    (here / ".gitignore").write_bytes(b"\xef\xbb\xbf*.log\r\n!keep.pt")
    assert "kept your own README.md" in run("init").stderr
    assert (here / "README.md").read_text() == "mine"
    commit(here)
    assert git(here, "check-ignore", "a.log", "a.pt", "keep.pt").split() == ["a.log", "a.pt"]
    assert run("init").stdout == ""


def test_git_merges_the_ledger_by_keeping_both_sides(here):
    (here / ".gitattributes").write_text("*.png binary\n")
    run("init", "--no-bank")
    commit(here)
    merges = git(here, "check-attr", "merge", "specs/ledger.jsonl", "a.png").splitlines()
    assert merges == ["specs/ledger.jsonl: merge: union", "a.png: merge: unset"]


def test_a_project_below_a_repositorys_root_is_told_where_its_workflow_goes(here):
    commit(here)
    assert "only at a repository's root" in run("init", "below", "--no-bank").stderr
    assert "only at a repository's root" not in run("init", "--no-bank").stderr


def test_schemas_are_refreshed_unless_they_are_the_users_own(here):
    run("init", "--schemas-only")
    schema = here / "schemas/spec.schema.json"
    current = schema.read_text()
    schema.write_text(json.dumps({"$comment": json.loads(current)["$comment"]}))
    assert run("init", "--schemas-only").exit_code == 0
    assert schema.read_text() == current
    assert len(contents(here)) == 2
    schema.write_text("{}")
    assert run("init", "--schemas-only").exit_code == 2
    assert schema.read_text() == "{}"


def test_credentials_reach_neither_the_workflow_nor_the_terminal(here):
    result = run("init", "--no-bank", "--install", "git+https://me:s3cret@example.invalid/me/kneec@v1")
    workflow = (here / WORKFLOW).read_text()
    assert "'git+https://example.invalid/me/kneec@v1'" in workflow
    assert "s3cret" not in workflow + result.output
    assert "the secret KNEEC_INSTALL" in result.stderr
