"""The `kneec` command. Each file in `commands/` is one subcommand, imported only when it is called."""

import gc
import importlib
import io
import pkgutil
import sys
from typing import Any

import click

from kneec.base.errors import InputError, KneecError, printable, suggest
from kneec.cli import commands
from kneec.cli.glossary import glossary_for

INTERRUPTED = 130
# The summaries are here so that `kneec --help` need not import any command.
STAGES = {
    "Bring your models": {
        "init": "Start a project, with example models and ensembles.",
        "lock": "Check that the checkpoints load, and record their hashes.",
        "verify": "Check that kneec reproduces your models' own predictions.",
        "run": "Run an ensemble on this machine, or make OOF predictions.",
    },
    "Choose an ensemble": {
        "score": "Score ensembles on their out-of-fold (OOF) predictions.",
        "select": "Find the best ensemble that fits a time limit.",
        "report": "Write an HTML page that compares your ensembles.",
    },
    "Check it before you submit": {
        "plan": "Show an ensemble's weights and its run time on Kaggle.",
        "calibrate": "Measure your models' speed, to improve run time estimates.",
        "diff": "Show what a change does to the run time and the score.",
        "build": "Write the Kaggle kernel to a folder.",
    },
    "Submit it": {
        "push": "Upload the kernel and its weights, and run it on Kaggle.",
        "status": "Show how a run on Kaggle went, and its score.",
        "submit": "Submit a run that passed its checks to the competition.",
    },
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            ctx.fail(f"there is no command {cmd_name!r}; {suggest(cmd_name, self.list_commands(ctx))}")
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        command.epilog = glossary_for(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for summaries in STAGES.values() for name in summaries)
        for stage, summaries in STAGES.items():
            with formatter.section(stage):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])

    def invoke(self, ctx: click.Context) -> Any:
        """Runs the command. This is the one place where errors become messages and exit codes."""
        try:
            return super().invoke(ctx)
        except KneecError as error:
            failure = error
        except BrokenPipeError:
            raise
        except OSError as error:
            file = error.filename2 or error.filename  # When a rename fails, the user knows only its target.
            failure = InputError(f"{file}: {error.strerror}" if file else str(error))
        except KeyboardInterrupt as interrupt:
            click.echo("\ninterrupted", err=True)
            for text in getattr(interrupt, "__notes__", ()):
                click.echo(printable(f"note: {text}"), err=True)
            raise SystemExit(INTERRUPTED) from None
        click.echo(str(failure), err=True)
        raise SystemExit(failure.exit_code)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
    epilog="Run `kneec COMMAND --help` for a command's options and an example.",
)
@click.version_option(package_name="kneec")
def kneec() -> None:
    """Turn an ensemble of your models into a Kaggle kernel for the RSNA Knee challenge.

    You describe your models once, in a YAML catalog, and each ensemble in a short YAML spec. kneec checks
    them, estimates the run time, and builds and submits the kernel.

    \b
    Example:
      kneec init my-project && cd my-project
      kneec plan specs/pair_prob.yaml
    """


def main() -> None:
    """The entry point of the `kneec` program."""
    # Imports make many objects and no garbage; collecting among them is a tenth of a short command.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would encode a pipe or a file as cp1252, which lacks most characters.
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        kneec(prog_name="kneec")
    finally:
        gc.freeze()  # Otherwise Python searches all objects for garbage several times as it exits.
