"""Options of the commands that read out-of-fold predictions."""

import math
import re
from collections.abc import Callable
from typing import Any

import click

from kneec.cli.options import PATH
from kneec_runtime.plan import reducer_names


def _split(values: tuple[str, ...]) -> list[str]:
    return [word for value in values for word in re.split(r"[,;\s]+", value) if word]


def names_option[Command: Callable[..., Any]](
    *names: str, metavar: str, help: str
) -> Callable[[Command], Command]:
    """An option that takes several names, either separated by commas or by being repeated."""
    return click.option(
        *names,
        metavar=f"{metavar},...",
        multiple=True,
        callback=lambda _, __, values: tuple(dict.fromkeys(_split(values))),
        help=help,
    )


def _caps(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[float, ...]:
    try:
        caps = tuple(map(float, _split(values)))
    except ValueError:
        caps = (math.nan,)
    if not all(0 < cap < math.inf for cap in caps):
        raise click.BadParameter("give minutes above zero, as in 240,300,360")
    return caps


def caps_option[Command: Callable[..., Any]](help: str) -> Callable[[Command], Command]:
    """The `--caps` option, which takes a list of minutes."""
    return click.option("--caps", metavar="MIN,...", multiple=True, callback=_caps, help=help)


catalog_option = click.option(
    "--catalog",
    type=PATH,
    help="Take the labels from this catalog. The default is the first spec's catalog, or else "
    "catalog.yaml or specs/catalog.yaml.",
)
reference_option = names_option(
    "--reference",
    "references",
    metavar="NAME",
    help="Score against these references, and average the results. The default is the catalog's "
    "`primary` list, or else all of its references.",
)
reducer_option = click.option(
    "--reducer",
    type=click.Choice(reducer_names()),
    default="prob",
    show_default=True,
    help="Average the chosen families as probabilities, as ranks or as logits.",
)
resamples_option = click.option(
    "--resamples",
    type=click.IntRange(100, 100_000),
    default=2000,
    show_default=True,
    help="Use this many bootstrap resamples for each confidence interval.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Use this random seed for the bootstrap."
)
