from pathlib import Path

import click

from kneec.base.errors import printable
from kneec.base.portable import command_line
from kneec.cli.options import PATH, force_option, note


@click.command("init")
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
@click.option(
    "--install",
    metavar="URL",
    help="Make the GitHub workflow install from this pip URL. The default is the address that this copy "
    "was installed from.",
)
@click.option("--no-bank", is_flag=True, help="Leave out the made-up OOF predictions and labels.")
@click.option(
    "--schemas-only", is_flag=True, help="Update only the editor schemas. Use this after an upgrade."
)
@force_option
def command(folder: Path, install: str | None, no_bank: bool, schemas_only: bool, force: bool) -> None:
    """Start a project in DIR, which is the current folder by default.

    It writes an example catalog, example specs, made-up predictions to try the commands on, schemas for
    your editor, and a GitHub workflow that comments on pull requests. It writes nothing if that would
    replace one of your files, except that it adds its rules to an existing .gitignore.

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
        note("There is nothing to write: every file is up to date.")
    elif not schemas_only:
        enter = "" if folder == Path() else f"cd {command_line(folder)} && "
        note(f"next: {enter}kneec build specs/pair_prob.yaml")


def _install_note(source: str | None, typed: str | None) -> str:
    if source is None:
        return (
            "the GitHub workflow cannot install this copy of kneec, which has no public address; "
            "to use the workflow, set the repository variable KNEEC_INSTALL to a URL that pip can install"
        )
    stripped = "; credentials are left out, so put the whole URL in the secret KNEEC_INSTALL"
    return f"the workflow installs kneec from {source}{stripped if typed not in (None, source) else ''}"
