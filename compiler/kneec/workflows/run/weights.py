"""Finds checkpoints and wheels on this machine, and downloads those that are on Kaggle."""

from pathlib import Path

from kneec.base.errors import CheckError, Problem
from kneec.base.files import DISK
from kneec.spec.catalog import Catalog
from kneec_runtime.plan import Part, Plan


def on_disk(catalog: Catalog, part: Part) -> Path | None:
    """Returns the part's file in its source's `local` folder, or None if it is not there."""
    path = catalog.local_file(part)
    return path if path and path.is_file() else None


def locate_or_download(catalog: Catalog, part: Part) -> Path | None:
    """Returns the local path of a checkpoint or other part, downloading it from Kaggle first if needed.

    Returns None if the file is missing and its source is only a local folder.
    """
    if (path := on_disk(catalog, part)) or part.mount.upload:
        return path
    from kneec.kaggle.downloads import fetch  # Kaggle's client, which local weights need not wait for

    return fetch(part.mount, part.file, sha256=part.sha256)


def locate_or_download_all(catalog: Catalog, plan: Plan) -> dict[Part, Path]:
    """Returns the local path of every file that the plan needs.

    Raises CheckError listing all that are missing.
    """
    problems = [
        Problem(
            f"{family.name}'s files are listed in a manifest that has not been read yet",
            help="run `kneec lock`",
        )
        for family in plan.families
        if family.name in catalog.families and catalog.awaits_manifest(family.name)
    ]
    problems = problems or [
        Problem(
            f"{catalog.local_file(part)} does not exist, and is needed by {', '.join(users)}",
            help="put the file there, or correct `source` and `checkpoints` in the catalog",
        )
        for part, users in plan.attached.items()
        if part.mount.upload and not on_disk(catalog, part)
    ]
    if problems:
        raise CheckError(*problems)
    return {part: path for part in plan.attached if (path := locate_or_download(catalog, part))}


def locate_wheels(catalog: Catalog) -> tuple[tuple[Part, Path], ...]:
    """Returns each of the catalog's wheels with its local path. Raises CheckError if any is missing."""
    wheels = tuple((part, catalog.user_code.local_file(part)) for part in catalog.user_code.wheel_parts())
    if absent := [f"the wheel {DISK.label(path)} is missing" for _, path in wheels if not path.is_file()]:
        raise CheckError(*absent, help="put it back, or take it out of the catalog's `wheels`")
    return wheels
