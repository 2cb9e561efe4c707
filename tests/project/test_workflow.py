"""The workflow's own commands, on a pull request between two real branches, with the plain install."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from kneec.diff.views.markdown import MARKER
from kneec.workflows.init.contents import WORKFLOW, project_files
from tests.project.plain_install import build_wheel, environment_without_kneec, write_program
from tests.support.banks import run, write_yaml
from tests.support.git import commit, git

WHEEL_URL = "https://example.invalid/kneec.whl"
TEXT = project_files(None, bank=False)[WORKFLOW].decode()
STEPS = {step["name"]: step for step in yaml.safe_load(TEXT)["jobs"]["diff"]["steps"] if "run" in step}
BOT = {"login": "github-actions[bot]"}

# Stands in for `gh api`, on a file of comments.
GH = r"""
comments="$RUNNER_TEMP/comments.json"
case "$*" in
  "api --paginate repos/me/knees/issues/7/comments --jq "*) exec jq -r "$5" "$comments" ;;
  "api --silent --method POST repos/me/knees/issues/7/comments --field body=@"*)
    edit='. + [{id: (length + 1), user: {login: "github-actions[bot]"}, body: $body}]' ;;
  "api --silent --method PATCH repos/me/knees/issues/comments/"*" --field body=@"*)
    edit="(.[] | select(.id == ${5##*/})).body = \$body" ;;
  *) exit 64 ;;
esac
edited=$(jq --rawfile body "${7#body=@}" "$edit" "$comments")
printf '%s' "$edited" > "$comments"
"""


@dataclass
class Runner:
    programs: Path
    folder: Path

    def shell(self, script, **variables):
        environment = {
            "PATH": f"{self.programs}:{os.environ['PATH']}",
            "HOME": str(self.folder.parent),
            "PIP_NO_INDEX": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "RUNNER_TEMP": str(self.folder.parent),
            "GITHUB_STEP_SUMMARY": str(self.folder.parent / "summary.md"),
            "GITHUB_REPOSITORY": "me/knees",
        }
        command = ["bash", "-e", "-c", script]
        return subprocess.run(
            command, cwd=self.folder, env=environment | variables, capture_output=True, encoding="utf-8"
        )

    def step(self, name, **variables):
        assert variables.keys() == STEPS[name]["env"].keys()
        return self.shell(STEPS[name]["run"], **variables)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Of an environment into which the workflow's own step has installed the wheel."""
    folder = tmp_path_factory.mktemp("plain")
    runner = Runner(environment_without_kneec(folder / "environment"), folder)
    write_program(runner.programs / "gh", GH)
    installed = runner.step("Install kneec", SOURCE=f"./vendor/{build_wheel(folder / 'vendor').name}")
    assert installed.returncode == 0, installed.stderr
    assert "No module named 'torch'" in runner.shell("python -c 'import torch'").stderr
    return runner.programs


def test_a_wheel_starts_the_same_project_and_builds_it(programs, tmp_path):
    done = Runner(programs, tmp_path).shell(
        f"kneec init wheel --install {WHEEL_URL} && kneec build wheel/specs/nested.yaml"
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "build/nested/kernel.py").exists()
    run("init", tmp_path / "here", "--install", WHEEL_URL)
    assert subprocess.run(["diff", "-r", "wheel", "here"], cwd=tmp_path).returncode == 0


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_a_pull_request_gets_one_comment_that_is_kept_up_to_date(programs, tmp_path):
    origin, runner = tmp_path / "origin", Runner(programs, tmp_path / "checkout")
    run("init", origin)
    commit(origin)
    git(origin, "branch", "work")
    write_yaml(origin / "specs/pair_rank.yaml", families=["gated80"], reducer="rank")
    commit(origin)
    git(origin, "switch", "--quiet", "work")
    others = [{"id": 1, "user": {"login": "me"}, "body": MARKER}, {"id": 2, "user": BOT, "body": "Coverage"}]
    (tmp_path / "comments.json").write_text(json.dumps(others))

    def push(*families, base="origin/main"):
        """The step's exit status, and kneec's comments after it."""
        write_yaml(origin / "specs/pair_prob.yaml", families=list(families), reducer="prob")
        commit(origin)
        shutil.rmtree(runner.folder, ignore_errors=True)
        git(tmp_path, "clone", "--quiet", origin, runner.folder)
        # GitHub checks out the merge of the two branches.
        git(runner.folder, "switch", "--quiet", "--detach", "origin/main")
        git(runner.folder, "merge", "--quiet", "--no-edit", "origin/work")
        status = runner.step("Compare the specs", BASE=base).returncode
        posted = runner.step("Comment", GH_TOKEN="none", NUMBER="7")
        assert posted.returncode == 0, posted.stderr
        comments = json.loads((tmp_path / "comments.json").read_text(encoding="utf-8"))
        assert comments[:2] == others
        return status, [comment["body"] for comment in comments[2:]]

    assert push("coupled64", "gated80") == (0, [])
    status, [body] = push("coupled64", "gated80", "dino_base")
    assert status == 0
    assert "1 spec affected" in body
    assert "+ dino_base" in body
    assert "SYNTHETIC tables: macro AUC" in body
    assert body in (tmp_path / "summary.md").read_text(encoding="utf-8")
    status, [body] = push("coupled46")
    assert status == 2
    assert "did you mean 'coupled64'?" in body
    status, [body] = push("gated80", base="origin/gone")
    assert status == 2
    assert "**kneec diff** failed" in body
    status, [body] = push("gated80", "coupled64")
    assert status == 0
    assert "0 specs affected" in body


@pytest.mark.parametrize("source", ["", "kneec", "kneec==0.1.0"])
def test_a_bare_name_never_reaches_pip(source, tmp_path):
    write_program(tmp_path / "pip", "touch called")
    done = Runner(tmp_path, tmp_path).step("Install kneec", SOURCE=source)
    assert done.returncode == 1
    assert "KNEEC_INSTALL" in done.stdout
    assert not (tmp_path / "called").exists()


def test_nothing_of_a_pull_request_is_pasted_into_a_script():
    assert len(STEPS) == 3
    assert not any("${{" in step["run"] for step in STEPS.values())
    assert "pull_request_target" not in TEXT


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
@pytest.mark.parametrize("install", [None, WHEEL_URL])
def test_actionlint_finds_nothing(install):
    done = subprocess.run(
        ["actionlint", "-"], input=project_files(install, bank=False)[WORKFLOW], capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()
