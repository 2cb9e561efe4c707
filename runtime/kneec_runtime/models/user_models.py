"""Calls a user's module: a family's model, or a learned step."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from kneec_runtime.errors import PluginError
from kneec_runtime.inputs.arrays import InvalidArrays
from kneec_runtime.inputs.volume import as_declared
from kneec_runtime.models.batch import study_batch
from kneec_runtime.models.device import is_out_of_memory
from kneec_runtime.models.plugin import Batch
from kneec_runtime.models.study import Study
from kneec_runtime.plan import Family, Group

ModelInput = Batch | dict[str, Tensor]


def model_input(family: Family, study: Study) -> ModelInput:
    if family.takes_arrays:
        return study.tensors
    return study_batch(family, study.settings, study.volume, study.device)


def call_module(subject: str, module: nn.Module, given: ModelInput, *, half: bool) -> Any:
    """Whatever the module returns. `subject` starts the message if it raises."""
    own = tree_map(torch.clone, given)  # A model that works in place must not harm the next.
    try:
        with torch.autocast(tree_leaves(given)[0].device.type, torch.float16, enabled=half):
            return module(own)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise PluginError(f"{subject} failed: {error!r}") from error


def run_step(group: Group, module: nn.Module, origin: Study) -> Study:
    """Makes the group's arrays from those of its origin, under the same rules as a recipe's."""
    assert group.step
    subject = f"the learned step of input {group.name}"
    half = origin.device.half and group.step.route != "fp32"
    returned = call_module(subject, module, origin.tensors, half=half)
    if half and not all(leaf.isfinite().all() for leaf in tree_leaves(returned) if isinstance(leaf, Tensor)):
        returned = call_module(subject, module, origin.tensors, half=False)
    try:
        arrays = as_declared(returned, group.input)
    except InvalidArrays as fault:
        raise PluginError(f"{subject} returned {fault}") from None
    if not arrays:
        raise PluginError(f"{subject} returned nothing")
    return Study(group.input, arrays, origin.device)
