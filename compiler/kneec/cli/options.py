"""Arguments, options and output that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from kneec.base.errors import InputError, printable

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
force_option = click.option("--force", is_flag=True, help="Overwrite what kneec did not write.")
devices_option = click.option(
    "--devices",
    envvar="KNEEC_DEVICES",
    help="One for each lane, such as cuda:0,cuda:1; default: up to two GPUs, else cpu,cpu.",
)


def format_option(*others: str) -> Callable[[Command], Command]:
    choices = click.Choice(["text", *others, "json"])
    return click.option(
        "--format", "output_format", type=choices, default="text", help="The output's format."
    )


def find_catalog(given: Path | None) -> Path:
    """The CATALOG argument, which may be left out or name its folder."""
    if given and not given.is_dir():
        return given
    folder = given or Path()
    for candidate in (folder / "catalog.yaml", folder / "specs" / "catalog.yaml"):
        if candidate.is_file():
            return candidate
    raise InputError(f"no catalog.yaml or specs/catalog.yaml in {folder.resolve()}", help="name the catalog")


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


window_counts_option = click.option(
    "--window-counts/--no-window-counts",
    default=True,
    help="With --oof, also predict at every window count, which encodes all the windows of each input.",
)
