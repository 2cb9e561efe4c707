"""The commands and links in the manual and in every --help are real."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from kneec.cli import kneec

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
COMMANDS = kneec.list_commands(click.Context(kneec))
# These need weights, an account or seconds of torch. The tutorial and their own tests run them.
ONLY_PARSED = {"calibrate", "lock", "push", "run", "status", "submit", "verify"}


def page_id(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands_in(text):
    return [shlex.split(line, comments=True) for line in re.findall(r"^[$ ]*kneec (.*)", text, re.MULTILINE)]


def parse(name, *arguments):
    kneec.get_command(click.Context(kneec), name).make_context(name, list(arguments))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("started")
    assert CliRunner().invoke(kneec, ["init", str(folder)]).exit_code == 0
    return folder


# The guides have a project of their own, in test_guides.py.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "console|sh") and page.parent.name != "guides"],
    ids=page_id,
)
def test_a_pages_commands_work_in_a_new_project(page, started, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(started, tmp_path / "project"))
    for arguments in commands_in("".join(blocks(page, "console|sh"))):
        parse(*arguments)
    for arguments in commands_in("".join(blocks(page, "console"))):
        if arguments[0] not in ONLY_PARSED:
            result = CliRunner().invoke(kneec, arguments)
            assert result.exit_code == 0, (arguments, result.output)


def test_the_readmes_diff_is_real_output(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert blocks(ROOT / "README.md", "yaml")[-1].endswith(Path("specs/trio_prob.yaml").read_text())
    command, *shown = blocks(ROOT / "README.md", "text")[0].splitlines()
    printed = CliRunner().invoke(kneec, commands_in(command)[0]).stdout.splitlines()
    assert printed[: len(shown)] == shown


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name):
    _, examples = re.split(r"Examples?:", CliRunner().invoke(kneec, [name, "--help"]).stdout)
    own = [arguments for arguments in commands_in(examples) if arguments[0] == name]
    assert own
    for arguments in own:
        parse(*arguments[: arguments.index("&&") if "&&" in arguments else None])


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("docs/*/*.md")], ids=page_id)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
