"""Writes a new project into a folder that may already be in use."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kneec.base.errors import InputError
from kneec.base.writing import refuse_overwrite, write_file
from kneec.workflows.init.contents import EDITOR_SETTINGS, GITATTRIBUTES, GITIGNORE, README, project_files
from kneec.workflows.init.schemas import SIGNATURE, schema_files

_GIT_RULES = (GITIGNORE, GITATTRIBUTES)


@dataclass(frozen=True)
class InitResult:
    """The files that `kneec init` wrote, and those that it left alone."""

    written: list[str]
    kept: list[str]
    """The user's own files, such as a README, that were kept in place of kneec's."""


def start_project(folder: Path, install: str | None, *, bank: bool = True, force: bool = False) -> InitResult:
    """Writes a new project into `folder`. Every file is checked for conflicts before any is written."""
    files = project_files(install, bank=bank)
    for name in _GIT_RULES:
        if (folder / name).is_file():
            files[name] = _with_rules((folder / name).read_bytes(), files[name])
    return _write(folder, files, force=force)


def refresh_schemas(folder: Path, *, force: bool = False) -> InitResult:
    """Rewrites only the project's JSON Schemas."""
    return _write(folder, {name: text.encode() for name, text in schema_files().items()}, force=force)


def _write(folder: Path, files: Mapping[str, bytes], *, force: bool) -> InitResult:
    for name in files:
        _check_writable(folder / name)
    due = [name for name, content in files.items() if _present(folder / name) != content]
    theirs = [] if force else [name for name in due if _is_users_file(folder, name)]
    kept = [name for name in theirs if name in (README, EDITOR_SETTINGS)]
    if clashes := [refuse_overwrite(folder / name) for name in theirs if name not in kept]:
        raise InputError(*(problem for clash in clashes for problem in clash.problems))
    written = sorted(set(due) - set(kept))
    for name in written:
        write_file(folder / name, files[name])
    return InitResult(written, kept)


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, but the project needs a file there", help="move it away")
    if blocking := next((parent for parent in path.parents if parent.is_file()), None):
        raise InputError(f"{blocking} is a file, but the project needs a folder there", help="move it away")


def _present(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _is_users_file(folder: Path, name: str) -> bool:
    present = _present(folder / name)
    if present is None or name in _GIT_RULES:
        return False
    return not (name.endswith(".schema.json") and SIGNATURE.encode() in present)


def _with_rules(present: bytes, ours: bytes) -> bytes:
    """Adds kneec's missing rules to a `.gitignore` or `.gitattributes`.

    They go before the user's rules, so that the user's take precedence.
    """
    have = present.removeprefix(b"\xef\xbb\xbf")
    missing = [line for line in ours.splitlines() if line not in have.splitlines()]
    if all(line.startswith(b"#") or not line for line in missing):
        return present
    return b"\n".join([*missing, b"", have])
