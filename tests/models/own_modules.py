"""Users' modules around timm encoders, written as competitors write them."""

import torch

from kneec_runtime.models.loading import load_members
from kneec_runtime.models.study import StudyTensors
from kneec_runtime.models.user_models import model_input, untouched_logits
from tests.models import small

_SOURCE = """
import timm
import torch
from timm.models import ConvNeXt
from torch import nn
from torch.nn.functional import adaptive_avg_pool1d
from torch.utils._pytree import tree_leaves

new = timm.create_model
{definitions}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict(dict(inner=nn.ModuleList([{encoders}])))
        self.out = nn.Linear(24, 12)
        {setup}

    def forward(self, given):
        x = given["images"] if isinstance(given, dict) else given.images[0]
        net, other = self.parts.inner[0], self.parts.inner[-1]
        features = tree_leaves({call})
        rows = [adaptive_avg_pool1d(each.flatten(1).float(), 24) for each in features]
        weights = torch.linspace(0, 2, len(x), device=x.device)[:, None]
        return self.out(sum((index + 1) * row * weights for index, row in enumerate(rows))).mean(0)[None]

def build(context):
    return Net()
"""


def own_family(encoders, call="net(x)", *, definitions="", setup="", **fields):
    """`call` is an expression in the images `x`, the first encoder `net` and the last one `other`."""
    source = _SOURCE.format(encoders=encoders, call=call, definitions=definitions, setup=setup)
    return small.family(model=small.plugin(source), **fields)


@torch.no_grad()
def untouched(plan, folder, volumes):
    """Each member's probabilities from its module alone, in fp32."""
    results = {}
    for loaded in load_members(plan, plan.families, small.paths(plan, folder), small.device()):
        group = plan.group_of(loaded.family)
        given = model_input(loaded.family, StudyTensors(group.input, volumes[group.name], small.device()))
        results[loaded.member.name] = untouched_logits(loaded, given).sigmoid()[0].numpy()
    return results


_SUBCLASS = """
class Mine(ConvNeXt):
    def forward_features(self, x):
        return super().forward_features(x) + x.mean(0).mean()
"""
CALLERS = {
    "a classifier on one channel": own_family(
        "new('test_resnet', in_chans=1, num_classes=24)", "net(x[:, :1])"
    ),
    "forward_features, view and forward_head": own_family(
        "new('test_efficientnet', num_classes=0)",
        "[(f := net.forward_features(x)).view(len(x), -1), net.forward_head(f)[:, :net.num_features]]",
    ),
    "forward_intermediates in chunks": own_family(
        "new('coatnet_rmlp_nano_rw_224', img_size=64, num_classes=0)",
        "torch.cat([net.forward_intermediates(part, indices=1, intermediates_only=True)[-1] "
        "for part in x.split(4)])",
    ),
    "intermediates inside a stage": own_family("new('test_resnet')", "net.forward_intermediates(x, [0, 2])"),
    "features_only and its own layout": own_family(
        "new('test_convnext', features_only=True, out_indices=(-3, -2))",
        "[f.permute(0, 2, 3, 1).view(len(x), -1) "
        "for f in net(x.contiguous(memory_format=torch.channels_last))]",
        setup="assert self.parts.inner[0].feature_info.reduction() == [8, 16]",
    ),
    "two encoders at two sizes": own_family(
        "new('test_efficientnet', features_only=True), new('test_byobnet', num_classes=0)",
        "[net(x), net(x[..., :32, :48]), other(x)]",
    ),
    "a transformer's three methods": own_family(
        "new('test_vit', img_size=64, num_classes=24)",
        "[net(x), net.forward_features(x), "
        "net.forward_intermediates(x, 2, return_prefix_tokens=True, norm=True)]",
    ),
    "a transformer's features_only": own_family("new('test_vit', img_size=64, features_only=True)"),
    "a subclass and its submodules": own_family(
        "Mine(depths=(1, 1, 1, 1), dims=(8, 16, 24, 32), num_classes=0)",
        "[net(x), net.stem(x) * isinstance(net, Mine)]",
        definitions=_SUBCLASS,
    ),
}
