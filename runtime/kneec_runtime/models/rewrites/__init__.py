"""Exact rewrites of an encoder for inference, one a file. Each cuts memory traffic or launches on any GPU.

A rewrite is `rewrite(module) -> module`, called on every module of a stage. It may change the module or
return another, but never writes into a tensor, which other members may hold too. It matches exact types,
because a subclass may compute something else.
"""

from collections.abc import Callable

from torch import nn

from kneec_runtime.models.rewrites import (
    attention,
    batch_norm,
    channels_last,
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


def optimise(stage: nn.Module) -> nn.Module:
    """Rewrites a stage that is in fp32 and in evaluation mode."""
    for rewrite in REWRITES:
        stage = _everywhere(rewrite, stage)
    return stage.eval()


def _everywhere(rewrite: Rewrite, module: nn.Module) -> nn.Module:
    for name, child in list(module.named_children()):
        if (new := _everywhere(rewrite, child)) is not child:
            setattr(module, name, new)
    return rewrite(module)
