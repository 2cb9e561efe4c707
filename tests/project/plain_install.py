"""An environment with just what `pip install .` brings, made without the network."""

import venv
from importlib.metadata import distribution
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def build_wheel(folder):
    return Path(next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])))


def environment_without_kneec(folder):
    """Links in pip and kneec's own dependencies, extras left out. Returns the folder of its programs."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    for needed in _closure([Requirement("pip"), *_requirements(distribution("kneec"), [])]):
        for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(needed.locate_file(top))
    write_program(folder / "bin/pip", f'exec "{folder}/bin/python" -m pip "$@"')
    return folder / "bin"


def write_program(path, script):
    path.write_text(f"#!/usr/bin/env bash\nset -eu\n{script}\n")
    path.chmod(0o755)


def _requirements(package, extras):
    listed = map(Requirement, package.requires or [])
    return [r for r in listed if not r.marker or any(r.marker.evaluate({"extra": e}) for e in ["", *extras])]


def _closure(wanted):
    found = {}
    while wanted:
        requirement = wanted.pop()
        if (key := (requirement.name, frozenset(requirement.extras))) not in found:
            found[key] = distribution(requirement.name)
            wanted += _requirements(found[key], requirement.extras)
    return found.values()
