"""Rewrites that make an encoder faster for inference without changing its result, one in each file.

A rewrite is a function `rewrite(module) -> module`, which is called on every module of a stage. It may change
the module or return another, but must not write into a tensor, which other members may share. It matches
exact types, because a subclass may compute something else.
"""

import copy
from collections.abc import Callable

from torch import Tensor, nn

from kneec_runtime.models.rewrites import (
    attention,
    batch_norm,
    channels_last,
    depthwise,
    layer_scale,
    pointwise,
    position_bias,
    pre_norm,
    squeeze_excite,
)

Rewrite = Callable[[nn.Module], nn.Module]

# Folds come first: they look for timm's own layers, which the later rewrites replace.
REWRITES: tuple[Rewrite, ...] = (
    layer_scale.rewrite,
    batch_norm.rewrite,
    pre_norm.rewrite,
    position_bias.rewrite,
    attention.rewrite,
    squeeze_excite.rewrite,
    pointwise.rewrite,
    channels_last.rewrite,
)
FUSABLE_REWRITES: tuple[Rewrite, ...] = (depthwise.rewrite,)
"""Rewrites that are slower in eager mode, but that `torch.compile` can fuse. They are kept only if faster."""


def optimise(stage: nn.Module) -> nn.Module:
    """Applies all the rewrites to a stage, which must be in fp32 and in evaluation mode."""
    for rewrite in REWRITES:
        stage = _everywhere(rewrite, stage)
    return stage.eval()


def fusable(optimised: nn.Module) -> nn.Module | None:
    """Returns a copy of a stage with the fusable rewrites applied, or None if none of them applies."""
    stage = copy_module(optimised)
    before = set(stage.modules())
    for rewrite in FUSABLE_REWRITES:
        stage = _everywhere(rewrite, stage)
    return None if set(stage.modules()) == before else stage.eval()


def copy_module(module: nn.Module, convert: Callable[[Tensor], Tensor] = Tensor.detach) -> nn.Module:
    """Copies a module so that it can be rewritten safely. By default the copy shares the weights' memory."""
    weights = {id(weight): nn.Parameter(convert(weight), False) for weight in module.parameters()}
    return copy.deepcopy(module, weights | {id(buffer): convert(buffer) for buffer in module.buffers()})


def _everywhere(rewrite: Rewrite, module: nn.Module) -> nn.Module:
    for name, child in list(module.named_children()):
        if (new := _everywhere(rewrite, child)) is not child:
            setattr(module, name, new)
    return rewrite(module)
