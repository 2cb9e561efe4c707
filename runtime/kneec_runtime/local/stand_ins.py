"""Writes stand-ins: checkpoints with seeded random weights, for synthetic runs that lack the real ones."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from kneec_runtime.errors import RunError
from kneec_runtime.local.random_weights import random_model
from kneec_runtime.local.samples import SampleStudies
from kneec_runtime.models.checkpoints.container import State, is_safetensors
from kneec_runtime.models.host_steps import step_loader
from kneec_runtime.models.matching import BACKBONE, HEAD
from kneec_runtime.plan import Family, Part, Plan, digest


def write_stand_ins(
    plan: Plan, paths: Mapping[Part, Path], real: Mapping[Part, Path] = {}, phantoms: Path | None = None
) -> None:
    """Writes a random checkpoint to each of `paths`, with the key layout that the plan declares for it.

    A plug-in's `extra_files` must be in `real`, because only the plug-in knows their format. A model that
    takes arrays is scaled on a study from the folder `phantoms`, or else on a new synthetic study.
    """
    models = _RandomModels(plan, paths, real, phantoms)
    for member in (member for family in plan.steps_and_families for member in family.members):
        if absent := [part.file for _, part in member.extra_files if part in paths]:
            raise RunError(
                f"member {member.name} needs {', '.join(absent)}, "
                "because random weights cannot stand in for `extra_files`"
            )
    files: dict[Path, dict[str | None, tuple[Part, Family]]] = {}
    for family in plan.steps_and_families:
        for part in (part for member in family.members for part in family.parts(member) if part in paths):
            files.setdefault(paths[part], {}).setdefault(part.key, (part, family))
    for path, parts in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        content: dict[str, Any] = {}
        flat = any(is_safetensors(part.file) for part, _ in parts.values())
        for key, (part, family) in parts.items():
            state = _state(family, part, models.of(family, part))
            if flat:
                content |= {
                    f"{key}.{name}" if key else name: t.contiguous().clone() for name, t in state.items()
                }
            elif key:
                _nest(content, key, state)
            else:
                content |= state if family.encoder_weights else _container(plan, family, state)
        if flat:
            safetensors.torch.save_file(content, path)
        else:
            with path.open("wb") as file:  # given a path, torch would write its name into the file
                torch.save(content, file)


class _RandomModels:
    """Builds the random models whose weights are saved as stand-ins."""

    def __init__(
        self, plan: Plan, paths: Mapping[Part, Path], real: Mapping[Part, Path], phantoms: Path | None
    ) -> None:
        self._plan, self._made_up, self._real = plan, paths.keys(), real
        self._load_real = step_loader(plan, real)
        self._samples = SampleStudies(
            plan.competition, cache(self._step), phantoms or Path(), 1 if phantoms else 0
        )

    def of(self, family: Family, part: Part) -> nn.Module:
        """Builds the random model for one checkpoint part. The same part always gets the same weights."""
        seed = int(digest(f"{part.source}\n{part.file}\n{part.key}")[:15], 16)
        member = next(member for member in family.members if part in family.parts(member))
        return random_model(
            self._plan,
            family,
            seed,
            only_head=_is_head(family, part),
            extra_files={name: self._real[file] for name, file in member.extra_files if file in self._real},
            sample=self._samples.of(self._plan.group_of(family))[0].tensors if family.takes_arrays else None,
        )

    def _step(self, step: Family) -> nn.Module:
        part = step.members[0].checkpoint
        return self.of(step, part) if part in self._made_up else self._load_real(step)


def _is_head(family: Family, part: Part) -> bool:
    return family.encoder_weights not in (None, part)


def _state(family: Family, part: Part, model: nn.Module) -> State:
    state, only_head = model.state_dict(), _is_head(family, part)
    if family.encoder_weights:
        state = {key: tensor for key, tensor in state.items() if key.startswith(BACKBONE) != only_head}
    # Of the public checkpoints, only slot models keep their head under a prefix.
    public = HEAD if family.model.kind == "builtin" and family.model.feed != "slot" else ""
    renamed_head = any(new.startswith(HEAD) for _, new in family.rename)
    return {
        _saved_name(key if renamed_head else key.removeprefix(public), family): t for key, t in state.items()
    }


def _saved_name(key: str, family: Family) -> str:
    """Returns a checkpoint key that the family's `rename` rules turn into `key`."""
    fitting = [(old, new) for old, new in family.rename if key.startswith(new)]
    old, new = max(fitting, key=lambda rule: len(rule[1]), default=("", ""))
    return old + key.removeprefix(new)


def _nest(content: dict[str, Any], key: str, state: State) -> None:
    *steps, last = key.split(".")
    for step in steps:
        content = content.setdefault(step, {})
    content[last] = state


def _container(plan: Plan, family: Family, state: State) -> dict[str, Any]:
    settings = (
        {"arch": family.model.encoder, "res": family.resolution} if family.model.kind == "builtin" else {}
    )
    return {"model": state, "lab": list(plan.findings_of(family)), **settings}
