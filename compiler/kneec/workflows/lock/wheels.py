"""Pins a catalog's wheels by their hashes."""

import zipfile

from kneec.base.errors import CheckError, Problem
from kneec.base.file_hashes import cached_sha256
from kneec.spec.catalog import Catalog
from kneec.spec.lock_schema import LockedWheel
from kneec.spec.wheels import read_contents


def pin_wheels(catalog: Catalog) -> dict[str, LockedWheel]:
    """Hashes the catalog's wheels.

    A missing wheel keeps its old pin, unless its pattern now matches others.
    """
    wheels = catalog.user_code.wheels
    lines_with_files = {wheel.place for wheel in wheels if wheel.path.is_file()}
    pins: dict[str, LockedWheel] = {}
    for wheel in wheels:
        name = wheel.path.name
        if wheel.locked and not wheel.path.is_file():
            pins |= {} if wheel.place in lines_with_files else {name: wheel.locked}
            continue
        try:
            contents, size = read_contents(wheel.path), wheel.path.stat().st_size
        except (OSError, zipfile.BadZipFile) as error:
            raise CheckError(Problem(f"cannot read the wheel {name}: {error}", wheel.place)) from None
        pins[name] = LockedWheel(sha256=cached_sha256(wheel.path), size=size, **dict(contents))
    return pins
