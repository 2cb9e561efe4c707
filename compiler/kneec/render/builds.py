"""Checks specs and writes their build folders."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from kneec.cost.estimate import Cost, estimate, fit_problems
from kneec.errors import CheckError, InputError, KneecError
from kneec.render.kernel import PLAN, render
from kneec.spec.spec import Spec, load_spec
from kneec.writing import refuse_overwrite, replace_folder, write_file
from kneec_runtime.plan import Plan

DEFAULT_OUTPUT = Path("build")
# Beside the folders rather than in them, whose bytes must not depend on where the spec lies.
_INDEX = ".kneec-specs.json"
_LITTER = {"__pycache__", ".DS_Store", "Thumbs.db"}


@dataclass(frozen=True)
class Build:
    spec: Spec
    plan: Plan
    cost: Cost
    files: dict[str, str]


def compile_spec(spec: Spec, plan: Plan | None = None, owner: str | None = None) -> Build:
    """Renders in memory, if the plan fits. `plan` is the spec's own with another task."""
    plan = plan or spec.plan()
    cost = estimate(plan, spec.catalog.profile)
    if problems := fit_problems(plan, cost):
        raise CheckError(*problems)
    return Build(spec, plan, cost, render(plan, owner or spec.catalog.file.owner))


def build(*specs: Path | str, output: Path | str = DEFAULT_OUTPUT, force: bool = False) -> list[Build]:
    """Writes `output/NAME/` for every spec, or for none."""
    builds: dict[str, Build] = {}
    errors: list[KneecError] = []
    for path in {Path(spec).resolve(): spec for spec in specs}.values():
        try:
            new = compile_spec(load_spec(path))
            if (first := builds.setdefault(new.plan.name, new)) is not new:
                raise InputError(f"{first.spec.path} and {path} are both {new.plan.name}", help="set `name`")
        except KneecError as error:
            errors.append(error)
    if errors:
        worst = max(errors, key=lambda error: error.exit_code)
        raise type(worst)(*(problem for error in errors for problem in error.problems))
    write_builds(builds.values(), Path(output), force=force)
    return list(builds.values())


def write_builds(builds: Iterable[Build], output: Path, *, force: bool = False) -> None:
    folders = {output / new.plan.name: new for new in builds}
    for folder, new in folders.items():
        if folder.is_file():
            raise InputError(f"{folder} is a file, where the build folder goes", help="move it away")
        if folder.exists() and not force:
            _check_replaceable(folder, new)
    specs = built_specs(output)
    for folder, new in folders.items():
        replace_folder(folder, new.files)
        specs[new.plan.name] = new.spec.path
    relative = {
        name: os.path.relpath(path.resolve(), output.resolve()) for name, path in sorted(specs.items())
    }
    write_file(output / _INDEX, json.dumps({"format": 1, "specs": relative}, indent=1) + "\n")


def built_specs(output: Path = DEFAULT_OUTPUT) -> dict[str, Path]:
    """The spec behind each build folder."""
    try:
        specs = json.loads((output / _INDEX).read_bytes())["specs"]
    except (FileNotFoundError, ValueError, KeyError):
        return {}
    return {name: (output / path).resolve() for name, path in specs.items() if (output / name).is_dir()}


def _check_replaceable(folder: Path, new: Build) -> None:
    present = {entry.name for entry in folder.iterdir()} - _LITTER
    if foreign := sorted(present - new.files.keys()):
        raise refuse_overwrite(folder, f"it holds {foreign[0]}, which kneec did not write")
    try:
        if present:
            Plan.model_validate_json((folder / PLAN).read_bytes())
    except (OSError, ValidationError):
        raise refuse_overwrite(folder, "kneec did not write it") from None
