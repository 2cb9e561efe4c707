"""Finds a catalog's wheels, and checks that Kaggle's Python can install them."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from kneec.base.errors import Place, Problem
from kneec.base.globbing import matching_files
from kneec.base.yaml_document import Document
from kneec.spec.kaggle_image import kaggle_image
from kneec.spec.lock_schema import LockedWheel, WheelContents
from kneec_runtime.plan import Plugin
from kneec_runtime.plan.layout import KAGGLE_PYTHON

_LOADED_FIRST = {"numpy", "pydantic", "pydantic-core", "kneec"}
"""The packages that the kernel imports before it installs any wheel, and that no wheel can replace."""
_OLDEST_VERSIONS = {"timm": "0.9.2", "pydicom": "3.0.1", "torch": "2.10"}
"""The kernel's own code imports these packages from a wheel too, and needs names that older versions lack."""


@dataclass(frozen=True)
class Wheel:
    """A wheel that the catalog names, with the line that names it and its entry in the lock."""

    path: Path
    place: Place
    locked: LockedWheel | None


def find_wheels(
    document: Document, patterns: Sequence[str], locked: Mapping[str, LockedWheel]
) -> list[Wheel]:
    """Returns the wheels that match the patterns, whether they are on disk or only in the lock.

    The lock is searched because wheels are seldom committed.
    """
    wheels: dict[str, Wheel] = {}
    for index, pattern in enumerate(patterns):
        typed, keys = PurePosixPath(pattern.replace("\\", "/")), ("wheels", index)
        typed = typed if typed.suffix == ".whl" or "*" in typed.name else typed / "*.whl"
        found = matching_files(document.files, document.path.parent.resolve(), str(typed))
        in_lock = (document.path.parent / typed.with_name(n) for n in locked if fnmatchcase(n, typed.name))
        paths = [*in_lock, *(path for path in found if path.suffix == ".whl")]
        if not paths and "*" not in str(typed):
            paths = [document.path.parent / typed]
        if not paths:
            help = (
                "list .whl files, relative to the catalog; `pip download PACKAGE --no-deps -d wheels` "
                "fetches one, and `pip wheel` makes one from a source archive"
            )
            document.report(keys, f"no wheel matches {pattern}", help)
        for path in paths:
            try:
                parse_wheel_filename(path.name)
                wheels[path.name] = Wheel(path, document.place(keys), locked.get(path.name))
            except (InvalidWheelFilename, InvalidVersion):
                help = "keep the name that pip gave it, as in monai-1.5.0-py3-none-any.whl"
                document.report(keys, f"{path.name} is not the name of a wheel", help)
    return [wheels[name] for name in sorted(wheels)]


def read_contents(path: Path) -> WheelContents:
    """Reads a wheel's top-level modules and its Python requirement. Raises OSError or BadZipFile."""
    with zipfile.ZipFile(path) as archive:
        names = [PurePosixPath(name).parts for name in archive.namelist()]
        metadata = [
            steps for steps in names if steps[0].endswith(".dist-info") and steps[1:] == ("METADATA",)
        ]
        if not metadata:
            raise zipfile.BadZipFile("it has no METADATA file")
        headers = BytesHeaderParser().parsebytes(archive.read("/".join(metadata[0])))
    installed = (steps[2:] if steps[0].endswith(".data") else steps for steps in names)
    code = (steps for steps in installed if steps and steps[-1].endswith((".py", ".so", ".pyd")))
    modules = sorted({steps[0].partition(".")[0] for steps in code})
    return WheelContents(modules=modules, requires_python=headers.get("Requires-Python", ""))


def check_wheels(wheels: Sequence[Wheel]) -> tuple[set[str], list[Problem]]:
    """Returns the modules that the wheels supply on Kaggle, and a problem for each uninstallable wheel."""
    builds: dict[str, list[Wheel]] = defaultdict(list)
    for wheel in wheels:
        builds[parse_wheel_filename(wheel.path.name)[0]].append(wheel)
    modules: set[str] = set()
    problems: list[Problem] = []
    for package, listed in builds.items():
        modules.add(package.replace("-", "_"))  # a guess, so that a faulty wheel is not reported twice
        contents = {}
        for wheel in listed:
            try:
                contents[wheel.path.name] = wheel.locked or read_contents(wheel.path)
            except (OSError, zipfile.BadZipFile) as error:
                cause = getattr(error, "strerror", None) or error
                problems.append(Problem(f"cannot read the wheel {wheel.path.name}: {cause}", wheel.place))
        if len(contents) == len(listed):
            problems += [
                Problem(text, listed[0].place, help)
                for text, help in _compatibility_problems(package, contents)
            ]
            modules = modules - {package.replace("-", "_")} | {
                m for c in contents.values() for m in c.modules
            }
    return modules, problems


def wheels_in_use(wheels: Sequence[Wheel], plugins: Sequence[Plugin]) -> list[Wheel]:
    """Returns the wheels that can change the predictions of a family with these plug-ins, on Kaggle.

    One that replaces a library of the image always can. If the plug-ins name any other, all count, because
    wheels may import each other.
    """
    tags, modules = _image_tags(), {}
    for wheel in (wheel for wheel in wheels if parse_wheel_filename(wheel.path.name)[3] & tags):
        with suppress(OSError, zipfile.BadZipFile):  # `check_wheels` reports it.
            modules[wheel.path] = (wheel.locked or read_contents(wheel.path)).modules
    added = {name for names in modules.values() for name in names if not kaggle_image().has(name)}
    texts = [plugin.source for plugin in plugins]
    texts += [file.content or "" for plugin in plugins for file in plugin.files if not file.binary]
    uses_added = added and re.search(rf"\b({'|'.join(map(re.escape, added))})\b", "\n".join(texts))
    return [w for w in wheels if w.path in modules and (uses_added or not added.issuperset(modules[w.path]))]


def _compatibility_problems(package: str, builds: Mapping[str, WheelContents]) -> Iterator[tuple[str, str]]:
    python = ".".join(map(str, KAGGLE_PYTHON))
    names = " and ".join(builds)
    if package in _LOADED_FIRST:
        yield f"{package} cannot be replaced, because the kernel itself starts with it", "remove this wheel"
    if len({parse_wheel_filename(name)[1] for name in builds}) > 1:
        yield f"{names} are different versions of {package}", "keep only one version, and run `kneec lock`"
    oldest = _OLDEST_VERSIONS.get(package)
    if oldest and any(parse_wheel_filename(name)[1] < Version(oldest) for name in builds):
        cause = f"{names} is too old: the kernel itself needs {package} {oldest} or later"
        yield cause, "list a later version"
    fitting = [name for name in builds if parse_wheel_filename(name)[3] & _image_tags()]
    download = f"pip download {package} --no-deps --python-version {python} --platform manylinux_2_28_x86_64"
    if not fitting:
        cause = f"Kaggle's image has Python {python} on x86-64 Linux, and cannot install {names}"
        yield cause, f"get a build for it with `{download} --platform manylinux2014_x86_64`"
    for name in fitting:
        if not SpecifierSet(needed := builds[name].requires_python).contains(f"{python}.99"):
            yield f"{name} needs Python {needed}, and Kaggle's image has {python}", "choose another version"


def _image_tags() -> set[tags.Tag]:
    image = kaggle_image()
    by_glibc = (f"manylinux_{image.glibc[0]}_{minor}" for minor in range(image.glibc[1] + 1))
    platforms = [
        f"{name}_x86_64" for name in (*by_glibc, "manylinux1", "manylinux2010", "manylinux2014", "linux")
    ]
    interpreter = "cp" + "".join(map(str, KAGGLE_PYTHON))
    return {
        *tags.cpython_tags(KAGGLE_PYTHON, [interpreter], platforms),
        *tags.compatible_tags(KAGGLE_PYTHON, interpreter, platforms),
    }
