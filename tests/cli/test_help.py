"""Every `--help` is complete, and is written in whole sentences."""

import subprocess
import sys

import click
import pytest

from kneec.cli import STAGES, kneec
from tests.support.small_catalog import command

COMMANDS = kneec.list_commands(click.Context(kneec))


def test_the_overview_lists_every_command_in_full_and_in_the_order_of_the_work():
    summaries = {name: text for stage in STAGES.values() for name, text in stage.items()}
    assert sorted(summaries) == COMMANDS
    rows = [line.split(maxsplit=1) for line in command("--help").stdout.splitlines()]
    assert [row for row in rows if row and row[0] in COMMANDS and row[1][0].isupper()] == [
        list(pair) for pair in summaries.items()
    ]


def test_the_overview_imports_no_command():
    script = "import sys, kneec.cli as c; c.kneec(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert [name for name in loaded.split() if name.startswith(("kneec.cli.commands.", "pydantic"))] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_explained_by_a_sentence(name):
    for option in kneec.get_command(click.Context(kneec), name).params:
        if isinstance(option, click.Option):
            assert option.help[0].isupper() and option.help.endswith("."), option.name
            assert len(option.help.split()) >= 4, option.name


def test_a_commands_help_defines_the_terms_that_it_uses_and_no_others():
    terms = command("build", "--help").stdout.partition("Terms:")[2]
    assert "A short YAML file" in terms
    assert "The most minutes" in terms
    assert "Out-of-fold" not in terms
