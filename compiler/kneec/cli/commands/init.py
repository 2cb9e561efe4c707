import shlex
from pathlib import Path

import click

from kneec.base.errors import printable
from kneec.cli.options import PATH, force_option, note


@click.command("init")
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
@click.option(
    "--install", metavar="URL", help="Where the workflow gets kneec; default: where this copy came from."
)
@click.option("--no-bank", is_flag=True, help="Leave out the synthetic OOF tables and labels.")
@click.option("--schemas-only", is_flag=True, help="Only refresh the editor schemas, after an upgrade.")
@force_option
def command(folder: Path, install: str | None, no_bank: bool, schemas_only: bool, force: bool) -> None:
    """Start a project: a catalog, specs, editor schemas and a pull-request workflow.

    Writes nothing if that would replace a file of yours. An existing .gitignore gains the rules it lacks.

    \b
    Example:
      kneec init my-project
    """
    from kneec.workflows.init.contents import WORKFLOW
    from kneec.workflows.init.install_source import checked_source, own_source
    from kneec.workflows.init.start import refresh_schemas, start_project

    if schemas_only:
        source, started = None, refresh_schemas(folder, force=force)
    else:
        source = own_source() if install is None else checked_source(install)
        started = start_project(folder, source, bank=not no_bank, force=force)
    for name in started.written:
        click.echo(printable(f"wrote {folder / name}"))
    for name in started.kept:
        note(f"note: kept your own {folder / name}")
    if WORKFLOW in started.written:
        note(f"note: {_install_note(source, install)}")
        if not (folder / ".git").exists() and any((up / ".git").exists() for up in folder.resolve().parents):
            note("note: GitHub reads workflows only at a repository's root; move .github there")
    if not started.written:
        note("nothing to write: all is up to date")
    elif not schemas_only:
        enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        note(f"next: {enter}kneec build specs/pair_prob.yaml")


def _install_note(source: str | None, typed: str | None) -> str:
    if source is None:
        return "GitHub cannot reach this copy of kneec; set the repository variable KNEEC_INSTALL to its URL"
    stripped = "; credentials are left out, so put the whole URL in the secret KNEEC_INSTALL"
    return f"the workflow installs kneec from {source}{stripped if typed not in (None, source) else ''}"
