"""Runs learned steps outside a lane, on the CPU: for locking, previews and training."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import torch
from torch import nn

from kneec_runtime.inputs.arrays import Arrays
from kneec_runtime.models.device import cpu_device
from kneec_runtime.models.loading import load_members
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.models.user_models import run_step
from kneec_runtime.plan import Family, Group, Part, Plan

StepLoader = Callable[[Family], nn.Module]


def step_loader(plan: Plan, paths: Mapping[Part, Path]) -> StepLoader:
    """Returns a function that loads a learned step on the CPU when first needed, and caches it."""

    @cache
    def load(step: Family) -> nn.Module:
        (loaded,) = load_members(plan, [step], paths, cpu_device())
        return loaded.model

    return load


@torch.no_grad()
def apply_step(group: Group, origin: Arrays, load: StepLoader) -> Arrays:
    """Runs a group's learned step on the arrays of its origin, and returns the resulting arrays."""
    assert group.step and group.origin
    return run_step(group, load(group.step), StudyTensors(group.origin.input, origin, cpu_device())).arrays
