"""Calls a user's module: a family's model, or a learned step."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from kneec_runtime.errors import PluginError
from kneec_runtime.inputs.arrays import InvalidArraysError
from kneec_runtime.inputs.volume import as_declared
from kneec_runtime.models.batch import study_batch
from kneec_runtime.models.device import Device, is_out_of_memory
from kneec_runtime.models.loading import LoadedMember
from kneec_runtime.models.plugin import Batch
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.plan import Family, Group
from kneec_runtime.plan.competition import findings_help
from kneec_runtime.plan.families import STEP_PREFIX

ModelInput = Batch | dict[str, Tensor]


def model_input(family: Family, study: StudyTensors) -> ModelInput:
    """Returns what a family's model takes for a study: a dictionary of tensors, or a `Batch` of windows."""
    if family.takes_arrays:
        return study.tensors
    return study_batch(family, study.settings, study.volume, study.device)


def call_module(subject: str, module: nn.Module, given: ModelInput, *, half: bool) -> Any:
    """Calls a user's module on a copy of its input.

    Errors become a PluginError that starts with `subject`.
    """
    own = tree_map(torch.clone, given)  # A model that works in place must not harm the next.
    try:
        with torch.autocast(tree_leaves(given)[0].device.type, torch.float16, enabled=half):
            return module(own)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise PluginError(f"{subject} failed: {error!r}") from error


def subject_of(family: Family, member: str) -> str:
    """Returns the words that name a member's module at the start of an error message."""
    if family.is_step:
        return f"the learned step of input {family.name.removeprefix(STEP_PREFIX)}"
    return f"member {member}: its plug-in model"


def as_logits(subject: str, family: Family, count: int, returned: Any) -> Tensor:
    """Checks that a model returned `count` logits, and returns them as float32 [1, count]."""
    wanted = [[count], [1, count]] if family.takes_arrays else [[1, count]]
    found = list(returned.shape) if isinstance(returned, Tensor) else type(returned).__name__
    if not isinstance(returned, Tensor) or found not in wanted:
        outputs = returned.shape[-1] if isinstance(returned, Tensor) and returned.ndim else count
        help = f"\n  help: {findings_help(outputs)}" if 0 < outputs < count else ""
        raise PluginError(f"{subject} returned {found}, not logits {' or '.join(map(str, wanted))}{help}")
    return returned.float().reshape(1, count)


def untouched_logits(loaded: LoadedMember, given: ModelInput) -> Tensor:
    """Runs an unmodified plug-in model in fp32, and returns its logits."""
    subject = subject_of(loaded.family, loaded.member.name)
    returned = call_module(subject, loaded.model, given, half=False)
    return as_logits(subject, loaded.family, len(loaded.columns), returned)


def as_study(group: Group, returned: Any, device: Device) -> StudyTensors:
    """Checks and converts a learned step's output, under the same rules as a recipe's arrays."""
    assert group.step
    subject = subject_of(group.step, group.name)
    try:
        arrays = as_declared(returned, group.input)
    except InvalidArraysError as fault:
        raise PluginError(f"{subject} returned {fault}") from None
    if not arrays:
        raise PluginError(f"{subject} returned nothing")
    return StudyTensors(group.input, arrays, device)


def run_step(group: Group, module: nn.Module, origin: StudyTensors) -> StudyTensors:
    """Runs a group's learned step on its origin's arrays, unmodified and in fp32."""
    assert group.step
    returned = call_module(subject_of(group.step, group.name), module, origin.tensors, half=False)
    return as_study(group, returned, origin.device)
