"""One file a head. Its folder says how it is fed; see `kneec_runtime.plan.Feed`.

The file defines `Head(shape: HeadShape)`, a module that takes float32 features [passes, items, width] and a
mask [passes, items], and returns logits [passes, findings].
"""

import importlib
from dataclasses import dataclass

from torch import nn

from kneec_runtime.plan import BuiltinModel


@dataclass(frozen=True)
class HeadShape:
    width: int
    findings: int
    slots: int
    windows: int
    slot_prior: bool


def build_head(model: BuiltinModel, shape: HeadShape) -> nn.Module:
    head: nn.Module = importlib.import_module(f"{__name__}.{model.feed}.{model.head}").Head(shape)
    return head
