"""Writes files and folders atomically, so that an interrupted write leaves the old contents."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from kneec.base.errors import InputError


def _beside(path: Path, purpose: str) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.{purpose}")


def write_file(path: Path, content: str | bytes) -> None:
    """Writes a file atomically, creating its folder if needed."""
    data = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():  # /dev/null or a pipe, which a rename would destroy
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(path, "new")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_folder(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Replaces a folder by one that holds exactly these files, or leaves it unchanged on failure."""
    folder = folder.resolve()
    draft, former = _beside(folder, "new"), _beside(folder, "old")
    try:
        for name, content in files.items():
            write_file(draft / name, content)
        if folder.exists():
            folder.rename(former)
        draft.rename(folder)
    finally:
        if former.exists() and not folder.exists():
            former.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(former, ignore_errors=True)


def refuse_overwrite(path: Path, reason: str = "it already exists") -> InputError:
    """Returns the error to raise for a file that kneec will not overwrite without --force."""
    return InputError(f"will not overwrite {path}: {reason}", help="move it away, or pass --force")
