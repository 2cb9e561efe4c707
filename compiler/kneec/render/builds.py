"""Checks specs and writes their build folders."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kneec.base.errors import InputError, KneecError
from kneec.base.portable import relative_path
from kneec.base.writing import refuse_overwrite, replace_folder, write_file
from kneec.cost.estimate import Cost
from kneec.render.buildable import check_build
from kneec.render.kernel import KERNEL, SIGNATURE, render
from kneec.spec.catalog import Catalog
from kneec.spec.spec import Spec, load_spec
from kneec.spec.spec_files import has_spec_suffix, is_spec
from kneec_runtime.plan import Plan

DEFAULT_OUTPUT = Path("build")
# The index lies outside the build folders, so that their contents do not depend on the spec's path.
_INDEX = ".kneec-specs.json"
_IGNORED_FILES = {"__pycache__", ".DS_Store", "Thumbs.db"}


@dataclass(frozen=True)
class Build:
    """A spec that was checked and rendered: its plan, its cost, and the text of each file in its folder."""

    spec: Spec
    plan: Plan
    cost: Cost
    files: dict[str, str]


def compile_spec(spec: Spec, plan: Plan | None = None, owner: str | None = None) -> Build:
    """Checks a spec and renders its files in memory. `plan` replaces the spec's own, to run another task."""
    check = check_build(spec, plan)
    return Build(spec, check.plan, check.require(), render(check.plan, owner or spec.catalog.file.owner))


def build(*specs: Path | str, output: Path | str = DEFAULT_OUTPUT, force: bool = False) -> list[Build]:
    """Builds each spec into `output/NAME/`. Nothing is written if any spec has a problem."""
    builds: dict[str, Build] = {}
    failures: dict[Path, KneecError] = {}
    catalogs: dict[Path, Catalog] = {}
    for resolved, path in {Path(spec).resolve(): spec for spec in specs}.items():
        try:
            new = compile_spec(load_spec(path, catalogs=catalogs))
            if (first := builds.setdefault(new.plan.name, new)) is not new:
                raise InputError(
                    f"{first.spec.path} and {path} would both be built as {new.plan.name}",
                    help="set a different `name` in one of them",
                )
        except KneecError as error:
            failures[resolved] = error
    # `specs/*.yaml` also names files that are not specs, such as the catalog and a profile.
    others = {
        path for path in failures if builds and has_spec_suffix(path) and path.is_file() and not is_spec(path)
    }
    if errors := [error for path, error in failures.items() if path not in others]:
        worst = max(errors, key=lambda error: error.exit_code)
        raise type(worst)(*(problem for error in errors for problem in error.problems))
    write_builds(builds.values(), Path(output), force=force)
    return list(builds.values())


def write_builds(builds: Iterable[Build], output: Path, *, force: bool = False) -> None:
    """Writes each build's folder. Without `force`, it refuses to replace files that kneec did not write."""
    folders = {output / new.plan.name: new for new in builds}
    for folder, new in folders.items():
        for path in (output, folder):
            if path.is_file():
                raise InputError(
                    f"{path} is a file, but the build needs a folder there",
                    help="move the file away, or choose another folder with `-o`",
                )
        for source in (new.spec.path, new.spec.catalog.path):
            if source.resolve().is_relative_to(folder.resolve()):
                raise InputError(
                    f"the build folder {folder} holds {source}",
                    help="choose another output folder with `-o`, because a build replaces its whole folder",
                )
        if folder.exists() and not force:
            _check_replaceable(folder, new)
    specs = built_specs(output)
    for folder, new in folders.items():
        replace_folder(folder, new.files)
        specs[new.plan.name] = new.spec.path
    relative = {name: relative_path(path.resolve(), output.resolve()) for name, path in sorted(specs.items())}
    write_file(output / _INDEX, json.dumps({"format": 1, "specs": relative}, indent=1) + "\n")


def built_specs(output: Path = DEFAULT_OUTPUT) -> dict[str, Path]:
    """Returns the path of the spec that each folder in `output` was built from, by the folder's name."""
    try:
        specs = json.loads((output / _INDEX).read_bytes())["specs"]
    except (FileNotFoundError, ValueError, KeyError):
        return {}
    return {name: (output / path).resolve() for name, path in specs.items() if (output / name).is_dir()}


def _check_replaceable(folder: Path, new: Build) -> None:
    present = {entry.name for entry in folder.iterdir()} - _IGNORED_FILES
    if foreign := sorted(present - new.files.keys()):
        raise refuse_overwrite(folder, f"it holds {foreign[0]}, which kneec did not write")
    if present and not (KERNEL in present and (folder / KERNEL).read_bytes().startswith(SIGNATURE.encode())):
        raise refuse_overwrite(folder, "kneec did not write it")
