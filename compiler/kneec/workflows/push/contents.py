"""Works out, without calling Kaggle, which files a push would send and how much GPU quota it would use."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from kneec.base.errors import CheckError, Problem
from kneec.base.portable import command_line
from kneec.cost.estimate import estimate
from kneec.render.builds import Build
from kneec.render.kernel import METADATA
from kneec.render.summary import unpinned_note
from kneec.spec.spec import Spec
from kneec_runtime.plan import Mount, Part, Plan

VISIBLE_STUDIES = 3
"""The number of test studies that a pushed kernel sees. Scoring the hidden ones uses no GPU quota."""


def metadata(build: Build) -> dict[str, Any]:
    """Returns the build's parsed `kernel-metadata.json`."""
    return dict(json.loads(build.files[METADATA]))


def with_image(build: Build, image: str | None) -> Build:
    """Returns the build with its Docker image pinned.

    `docker_image_pinning_type` does nothing on a first push.
    """
    if image is None:
        return build
    pinned = json.dumps({**metadata(build), "docker_image": image}, indent=2) + "\n"
    return replace(build, files={**build.files, METADATA: pinned})


def lock_command(spec: Spec) -> str:
    """Returns the `kneec lock` command for this spec, quoted for a message."""
    return f"`kneec lock {command_line(spec.path)}`"


def mounted_files(build: Build, mount: Mount) -> dict[str, Part]:
    """Returns the files that a source must hold for this build, by their names on Kaggle.

    An uploaded dataset holds its whole family, whichever members run, so that all specs can share it.
    """
    plan = build.plan
    if mount.upload:
        whole = tuple(build.spec.catalog.families.get(family.name, family) for family in plan.families)
        plan = plan.model_copy(update={"families": whole})
    files: dict[str, Part] = {}
    for part in plan.attached:
        if part.mount == mount and (first := files.setdefault(part.mounted_file, part)).sha256 != part.sha256:
            cause = f"{first.source}'s {first.file} and {part.source}'s {part.file} differ"
            raise CheckError(
                f"{cause}, but would be one file in {mount}",
                help="rename one of them, and run `kneec lock` again",
            )
    return files


def pin_problems(spec: Spec, plan: Plan) -> list[Problem]:
    """Returns a problem for the plan's checkpoints and wheels that are not locked."""
    causes = [f"members are {unpinned}"] if (unpinned := unpinned_note(plan)) else []
    causes += [f"the wheel {wheel.file} is not locked" for wheel in plan.wheels if wheel.sha256 is None]
    return [Problem(cause, help=f"run {lock_command(spec)}") for cause in causes]


def local_path(build: Build, part: Part) -> Path:
    """Returns the path of a file that the push will upload."""
    path = build.spec.catalog.local_file(part)
    assert path, "only a local source is uploaded"
    return path


def gpu_minutes(build: Build) -> float:
    """Returns the minutes that the pushed run would take from the weekly GPU quota on a slow day."""
    visible = VISIBLE_STUDIES if build.plan.task.kind == "submit" else None
    return estimate(build.plan, build.cost.profile, visible).slow
