"""Generates random weights that behave like trained ones, in that every layer affects the output.

A freshly initialised model has layer scales near zero and norms that do nothing. Its output barely depends on
its input, so it would hide a wrong crop or a wrong rewrite.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from kneec_runtime.inputs.volume import Volume
from kneec_runtime.models.batch import study_batch
from kneec_runtime.models.device import cpu_device
from kneec_runtime.models.encoders.checks import plain_features
from kneec_runtime.models.images import Preprocessor, default_normalisation, seeded_windows
from kneec_runtime.models.network import Network, build_model
from kneec_runtime.models.plugin import Batch
from kneec_runtime.models.user_models import ModelInput, call_module
from kneec_runtime.plan import Family, Plan


def seeded_batch(plan: Plan, family: Family) -> Batch:
    """Returns a reproducible synthetic input batch for a family, with every slot present."""
    settings = plan.group_of(family).input
    pixels = seeded_windows(sum(settings.slot_sizes), settings.size)[:, 0].numpy()
    return study_batch(family, settings, Volume(pixels, (True,) * len(settings.slot_sizes)), cpu_device())


@torch.no_grad()
def random_model(
    plan: Plan,
    family: Family,
    seed: int,
    *,
    only_head: bool = False,
    extra_files: Mapping[str, Path] | None = None,
    sample: ModelInput | None = None,
) -> nn.Module:
    """Builds a family's model with seeded random weights.

    A plug-in's layers are scaled on the input `sample`, which is required if the model takes arrays.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if family.model.kind == "plugin":
            model = build_model(plan, family, extra_files=extra_files).eval()
            _randomise(model)
            with _rescaling_layers(model):
                call_module(
                    f"the stand-in for {family.name}", model, sample or seeded_batch(plan, family), half=False
                )
            return model
        network = Network(plan, family, empty=True).eval()
        _randomise(network.head)
        if not only_head:
            _randomise(network.backbone)
            prepare = Preprocessor(family.resolution, default_normalisation(family.model.feed))
            with _rescaling_layers(network.backbone):
                plain_features(network, prepare(seeded_windows(1, family.resolution)))
        return network


def _randomise(model: nn.Module) -> None:
    values = {
        name: _draw(name, parameter.shape)
        for name, parameter in model.named_parameters(remove_duplicate=False)
    }
    model.load_state_dict(values, strict=False, assign=True)
    for norm in model.modules():
        if isinstance(norm, _BatchNorm) and norm.running_mean is not None and norm.running_var is not None:
            # Small, so that a SiLU after it acts almost as a ReLU, and a deep model does not turn chaotic.
            norm.running_var.uniform_(0.1, 0.2)
            norm.running_mean.uniform_(-0.2, 0.2)


def _draw(name: str, shape: torch.Size) -> Tensor:
    values, last = torch.empty(shape), name.rpartition(".")[2]
    if last.startswith("gamma"):
        return values.uniform_(0.2, 0.6)
    if len(shape) <= 1:
        return (
            values.uniform_(0.7, 1.3) if last in ("weight", "gain", "scale") else values.uniform_(-0.1, 0.1)
        )
    bound = (3 / shape[1:].numel()) ** 0.5
    return values.uniform_(-bound, bound)


def _rescaling_layers(model: nn.Module) -> ExitStack:
    """A context in which each layer that runs is rescaled to unit output (Mishkin and Matas, 2016)."""

    def level(layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        size = output.square().mean().sqrt().nan_to_num(1).clamp(min=1e-2)  # A batch may be empty.
        for parameter in layer.parameters(recurse=False):
            parameter.div_(size)
        return output / size

    hooks = ExitStack()
    for layer in model.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear):
            hooks.enter_context(layer.register_forward_hook(level))
    return hooks
