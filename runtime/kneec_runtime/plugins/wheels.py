"""Installs a plan's wheels into a folder, with no network and no change to the Python environment."""

import shutil
import sys
import sysconfig
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

from kneec_runtime.errors import RunError


def install_wheels(wheels: Mapping[str, Path], folder: Path) -> None:
    """Extracts wheels, keyed by their original file names, into `folder`, and puts it on `sys.path`."""
    for name in _best_builds(list(wheels)):
        with zipfile.ZipFile(wheels[name]) as archive:
            archive.extractall(folder)
    for libraries in [*folder.glob("*.data/purelib"), *folder.glob("*.data/platlib")]:
        shutil.copytree(libraries, folder, dirs_exist_ok=True)
    sys.path.insert(0, str(folder))


def _best_builds(names: list[str]) -> list[str]:
    """Picks each package's most compatible wheel. A catalog may list wheels for several platforms."""
    preference = {tag: rank for rank, tag in enumerate(sys_tags())}
    builds: dict[str, dict[str, int | None]] = defaultdict(dict)
    for name in names:
        package, _, _, tags = parse_wheel_filename(name)
        builds[package][name] = min((preference[tag] for tag in tags if tag in preference), default=None)
    chosen = []
    for ranks in builds.values():
        if not (fitting := [(rank, name) for name, rank in ranks.items() if rank is not None]):
            raise RunError(
                f"the wheel {' or '.join(ranks)} does not fit this machine (Python "
                f"{sysconfig.get_python_version()} on {sysconfig.get_platform()}); "
                "add a build that does to the catalog's `wheels`, beside the one for Kaggle"
            )
        chosen.append(min(fitting)[1])
    return chosen
