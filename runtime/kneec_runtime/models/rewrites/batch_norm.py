"""Folds a batch norm into the convolution before it."""

from itertools import pairwise

from timm.layers.conv_bn_act import ConvNormAct
from timm.models import _efficientnet_blocks as efficientnet
from timm.models import maxxvit, resnet
from torch import nn

from kneec_runtime.models.rewrites._affine import foldable, is_fixed_norm, scale_and_shift, scale_output

# In each block, the convolutions whose output goes to a norm and nowhere else.
_PAIRS: dict[type, dict[str, str]] = {
    ConvNormAct: {"conv": "bn"},
    efficientnet.ConvBnAct: {"conv": "bn1"},
    efficientnet.DepthwiseSeparableConv: {"conv_dw": "bn1", "conv_pw": "bn2"},
    efficientnet.EdgeResidual: {"conv_exp": "bn1", "conv_pwl": "bn2"},
    efficientnet.InvertedResidual: {"conv_pw": "bn1", "conv_dw": "bn2", "conv_pwl": "bn3"},
    maxxvit.MbConvBlock: {"conv1_1x1": "norm1", "conv2_kxk": "norm2"},
    maxxvit.Stem: {"conv1": "norm1"},
    resnet.BasicBlock: {"conv1": "bn1", "conv2": "bn2"},
    resnet.Bottleneck: {"conv1": "bn1", "conv2": "bn2", "conv3": "bn3"},
}


def rewrite(block: nn.Module) -> nn.Module:
    pairs = dict(pairwise(block._modules) if type(block) is nn.Sequential else _PAIRS.get(type(block), {}))
    if getattr(block, "se_early", None) is not None:
        pairs.pop("conv2_kxk", None)  # the gate stands between the two
    for conv_name, norm_name in pairs.items():
        conv, norm = getattr(block, conv_name), getattr(block, norm_name, None)
        if isinstance(conv, nn.Conv2d) and foldable(conv) and is_fixed_norm(norm):
            scale_output(conv, *scale_and_shift(norm))
            setattr(block, norm_name, getattr(norm, "act", nn.Identity()))
    return block
