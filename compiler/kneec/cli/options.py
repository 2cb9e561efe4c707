"""Arguments, options and output that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kneec.base.errors import InputError, printable

PATH = click.Path(path_type=Path)
force_option = click.option(
    "--force", is_flag=True, help="Overwrite output files even if kneec did not write them."
)
detail_option = click.option("--detail", is_flag=True, help="Show the full breakdown after the summary.")
devices_option = click.option(
    "--devices",
    envvar="KNEEC_DEVICES",
    help="Run one lane on each of these devices, such as cuda:0,cuda:1. The default is up to two GPUs, "
    "or cpu,cpu on a machine without one.",
)


def format_option[Command: Callable[..., Any]](*others: str) -> Callable[[Command], Command]:
    """The `--format` option, which offers text, JSON and the `others`."""
    choices = click.Choice(["text", *others, "json"])
    return click.option(
        "--format", "output_format", type=choices, default="text", help="Print the result in this format."
    )


def find_catalog(given: Path | None) -> Path:
    """Returns the catalog file that the user means, who may have named the file, its folder or nothing."""
    if given and not given.is_dir():
        return given
    folder = given or Path()
    for candidate in (folder / "catalog.yaml", folder / "specs" / "catalog.yaml"):
        if candidate.is_file():
            return candidate
    raise InputError(
        f"there is no catalog.yaml or specs/catalog.yaml in {folder.resolve()}",
        help="name the catalog on the command line, or start a project with `kneec init`",
    )


def note(text: str) -> None:
    """Prints a line to stderr, so that stdout holds only the result."""
    click.echo(printable(text), err=True)


def echo_json(value: object) -> None:
    """Prints a command's result as JSON."""
    click.echo(json.dumps(value, indent=2, allow_nan=False))


window_counts_option = click.option(
    "--window-counts/--no-window-counts",
    default=True,
    help="With --oof, also predict with every possible number of windows, so that `kneec select` can "
    "tune that number. This makes the run slower.",
)
