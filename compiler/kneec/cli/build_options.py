"""The option that `build` and `push` share. It is apart from the others because it imports the compiler."""

import click

from kneec.cli.options import PATH
from kneec.render.builds import DEFAULT_OUTPUT

build_folder_option = click.option(
    "-o",
    "--output",
    type=PATH,
    default=DEFAULT_OUTPUT,
    help="Write each kernel to a subfolder of this folder, named after its spec.",
)
