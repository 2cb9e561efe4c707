"""A file that a plug-in needs but does not include is missed here, as it would be on Kaggle."""

from pathlib import Path

import pytest

from kneec.base.errors import CheckError
from kneec.render.kernel import KERNEL, PLAN
from kneec.workflows.run.workspace import workspace
from kneec_runtime.local.__main__ import main
from kneec_runtime.plan.jobs import JobResult
from tests.support.pipeline_project import Pipeline
from tests.support.small_catalog import command


@pytest.fixture
def team(tmp_path, monkeypatch):
    """A pipeline with two real studies, from whose own code folder the commands are run."""
    (tmp_path / "job").mkdir()

    def run_job(job):
        request, answer = tmp_path / "job/request.json", tmp_path / "job/answer.json"
        request.write_text(job.model_dump_json())
        main(str(request), str(answer))
        return JobResult.model_validate_json(answer.read_text())

    monkeypatch.setattr("kneec.workflows.lock.update.run_job", run_job)
    team = Pipeline(tmp_path / "project").train()
    team.write_studies(2)
    (team.path / "team/settings.txt").write_text("")
    (team.path / "team/registered.py").write_text("")
    monkeypatch.chdir(team.path / "team")
    return team


@pytest.mark.parametrize(
    ("function", "line", "named", "file"),
    [
        ("read(study, settings)", "open('settings.txt').close()", "settings.txt", "settings.txt"),
        ("build(context)", "open(__file__[:-10] + 'settings.txt').close()", "settings.txt", "settings.txt"),
        ("build(context)", "import_module('REGISTERED'.lower())", "the module registered", "registered.py"),
    ],
)
def test_lock_asks_for_the_include_and_passes_with_it(team, function, line, named, file):
    start = f"def {function}:\n"
    team.edit("team/adapter.py", start, f"from importlib import import_module\n{start}    {line}\n")
    arguments = ["lock", "../catalog.yaml", "--data", "../data"]
    result = command(*arguments)
    assert result.exit_code == 1 and f"If {named} is one of your own files" in result.output
    assert "frozen importlib" not in result.output and "kneec_runtime" not in result.output
    team.inputs["theirs"]["include"] = [f"team/{file}"]
    team.write().catalog_path.with_suffix(".lock").unlink(missing_ok=True)
    result = command(*arguments)
    assert result.exit_code == 0, result.output


def test_an_included_file_that_is_opened_too_late_gets_other_advice(team):
    start = "    def forward(self, arrays):\n"
    team.edit("team/adapter.py", start, f"{start}        open('settings.txt').close()\n")
    team.inputs["theirs"]["include"] = ["team/settings.txt"]
    team.write()
    shown = command("lock", "../catalog.yaml", "--data", "../data").output
    assert "settings.txt is included, but" in shown and "list it under" not in shown


def test_a_local_kernel_does_not_see_the_working_folder(tmp_path, monkeypatch):
    script = "import os; print(os.path.exists('settings.txt'))"
    monkeypatch.setattr("kneec.workflows.run.workspace.render", lambda _: {KERNEL: script, PLAN: ""})
    monkeypatch.chdir(tmp_path)
    Path("settings.txt").touch()
    lines = []
    with workspace() as space, pytest.raises(CheckError, match="before it wrote a receipt"):
        space.run(None, Path("output"), "cpu", lines.append)
    assert lines == ["False"]
