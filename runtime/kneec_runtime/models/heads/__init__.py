"""The built-in heads, one in each file. A head's folder names its feed (see `kneec_runtime.plan.Feed`).

Each file defines `Head(shape: HeadShape)`, a module that takes float32 features [passes, items, width] and a
mask [passes, items], and returns logits [passes, findings].
"""

import importlib
from dataclasses import dataclass

from torch import nn

from kneec_runtime.plan import BuiltinModel


@dataclass(frozen=True)
class HeadShape:
    """The sizes that a head is built for. `width` is the length of the encoder's feature vector."""

    width: int
    findings: int
    slots: int
    windows: int
    slot_prior: bool


def build_head(model: BuiltinModel, shape: HeadShape) -> nn.Module:
    head: nn.Module = importlib.import_module(f"{__name__}.{model.feed}.{model.head}").Head(shape)
    return head
