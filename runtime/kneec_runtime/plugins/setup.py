"""Installs a plan's wheels and unpacks its plug-in code, before any worker process starts."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kneec_runtime.errors import RunError
from kneec_runtime.plan import Part, Plan
from kneec_runtime.plugins.trees import CODE_FOLDER, unpack


@contextmanager
def user_code_installed(plan: Plan, paths: Mapping[Part, Path], archive: str = "") -> Iterator[None]:
    """Installs the plan's wheels and plug-in code in a temporary folder for the duration of the context.

    `archive` is the code archive that is embedded in the kernel's script, if there is one.
    """
    with tempfile.TemporaryDirectory(prefix="kneec-code-", ignore_cleanup_errors=True) as folder:
        if wheels := {part.file: _checked(part, paths) for part in plan.wheels if part in paths}:
            from kneec_runtime.plugins.wheels import install_wheels  # most kernels need not wait for it

            install_wheels(wheels, Path(folder, "wheels"))
        if plan.code_archive and plan.code_archive in paths:
            archive = _checked(plan.code_archive, paths).read_text(encoding="utf-8")
        contents = json.loads(archive)["files"] if archive else {}
        for plugin in plan.plugins:
            unpack(plugin, Path(folder), contents)
        os.environ[CODE_FOLDER] = folder
        try:
            yield
        finally:
            del os.environ[CODE_FOLDER]


def _checked(part: Part, paths: Mapping[Part, Path]) -> Path:
    """Returns a file's path, after checking that its hash matches the locked one."""
    with paths[part].open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if part.sha256 not in (None, sha256):
        raise RunError(f"{part.file} has changed since it was locked: its SHA-256 is now {sha256[:12]}")
    return paths[part]
