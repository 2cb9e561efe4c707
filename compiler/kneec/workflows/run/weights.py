"""Where a part's file is on this machine."""

from pathlib import Path

from kneec.base.errors import CheckError, Problem
from kneec.base.files import DISK
from kneec.spec.catalog import Catalog
from kneec_runtime.plan import Part, Plan


def on_disk(catalog: Catalog, part: Part) -> Path | None:
    path = catalog.local_file(part)
    return path if path and path.is_file() else None


def locate_or_download(catalog: Catalog, part: Part) -> Path | None:
    """The local file, or else a download from the source. None if it is only local, and absent."""
    if (path := on_disk(catalog, part)) or part.mount.upload:
        return path
    from kneec.kaggle.downloads import fetch  # Kaggle's client, which local weights need not wait for

    return fetch(part.mount, part.file, sha256=part.sha256)


def locate_or_download_all(catalog: Catalog, plan: Plan) -> dict[Part, Path]:
    """Raises with every file that is absent."""
    problems = [
        Problem(
            f"{family.name}'s files are listed in a manifest that is not read yet", help="run `kneec lock`"
        )
        for family in plan.families
        if family.name in catalog.families and catalog.awaits_manifest(family.name)
    ]
    problems = problems or [
        Problem(f"{', '.join(users)}: no file {catalog.local_file(part)}")
        for part, users in plan.attached.items()
        if part.mount.upload and not on_disk(catalog, part)
    ]
    if problems:
        raise CheckError(*problems)
    return {part: path for part in plan.attached if (path := locate_or_download(catalog, part))}


def locate_wheels(catalog: Catalog) -> tuple[tuple[Part, Path], ...]:
    wheels = tuple((part, catalog.user_code.local_file(part)) for part in catalog.user_code.wheel_parts())
    if absent := [f"the wheel {DISK.label(path)} is missing" for _, path in wheels if not path.is_file()]:
        raise CheckError(*absent, help="put it back, or take it out of the catalog's `wheels`")
    return wheels
