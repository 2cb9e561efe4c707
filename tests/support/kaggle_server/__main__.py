"""Serves until it is stopped, having printed the shell commands that point a terminal at it."""

import shlex
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from kneec.base.files import DATA, DISK
from kneec.base.yaml_document import Document
from kneec_runtime.plan import Competition
from tests.support.kaggle_server import CompetitionData, KaggleServer, Machine, write_phantom_data
from tests.support.kaggle_server.data import LABELS
from tests.support.kaggle_server.server import UNSET

_EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.option("--data", type=_EXISTING, help="Its test split is the hidden set; default: 24 small phantoms.")
@click.option("--labels", type=_EXISTING, help=f"The hidden set's labels; default: DATA/{LABELS}.")
@click.option(
    "--competition", "facts", type=_EXISTING, default=DATA / "rsna_knee.yaml", help="Its YAML file."
)
@click.option("--devices", default="cpu", show_default=True, help="KNEEC_DEVICES for the kernels.")
@click.option("--port", default=0, help="Default: any free one.")
def main(data, labels, facts, devices, port):
    """A stand-in for Kaggle on 127.0.0.1, which runs whatever is pushed to it and forgets it all on exit.

    It prints two lines of shell, `unset` and `export`, once it is ready.

    \b
    Example:
      python -m tests.support.kaggle_server --data phantoms --labels labels.csv
    """
    competition = Document(facts, DISK).load(Competition)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="kaggle-server-") as folder:
        scratch = Path(folder)
        if data is None:
            write_phantom_data(data := scratch / "phantoms", competition)
        try:
            studies = CompetitionData(competition, data, labels or data / LABELS, scratch)
        except (OSError, KeyError, ValueError) as error:
            raise click.UsageError(f"cannot serve {data}: {type(error).__name__}: {error}") from None
        (home := scratch / "home").mkdir()
        with KaggleServer(studies, Machine(devices), port) as server:
            settings = (f"{name}={shlex.quote(value)}" for name, value in server.variables(home).items())
            click.echo(f"unset {' '.join(UNSET)}\nexport {' '.join(settings)}")
            server.stopped.wait()


if __name__ == "__main__":
    main()
