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

INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            ctx.fail(f"no command {cmd_name!r}; {suggest(cmd_name, self.list_commands(ctx))}")
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where errors become messages and exit codes."""
        try:
            return super().invoke(ctx)
        except KneecError as error:
            failure = error
        except BrokenPipeError:
            raise
        except OSError as error:
            failure = InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except KeyboardInterrupt as interrupt:
            click.echo("\ninterrupted", err=True)
            for text in getattr(interrupt, "__notes__", ()):
                click.echo(printable(f"note: {text}"), err=True)
            raise SystemExit(INTERRUPTED) from None
        click.echo(str(failure), err=True)
        raise SystemExit(failure.exit_code)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="kneec")
def kneec() -> None:
    """Compile a YAML ensemble into a validated, costed Kaggle kernel.

    \b
    Example:
      kneec init my-project && cd my-project
      kneec build specs/pair_prob.yaml
    """


def main() -> None:
    # Imports make many objects and no garbage; collecting among them is a tenth of a short command.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        kneec(prog_name="kneec")
    finally:
        gc.freeze()  # Otherwise Python searches all objects for garbage several times as it exits.
