"""Counts the arithmetic, the memory traffic and the peak memory of a forward pass."""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count


def flop_counter() -> FlopCounterMode:
    """Returns torch's FLOP counter, extended to count the CPU's fused attention, which it would miss."""

    def attention_flops(query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
        return int(sdpa_flop_count(query, key, value))

    fused_attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return FlopCounterMode(display=False, custom_mapping={fused_attention: attention_flops})


def _tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class TrafficCounter(TorchDispatchMode):
    """Counts the values that operators read and write in tensors that derive from the given inputs.

    Weights, and tables computed from them, are left out because a whole batch shares them.
    """

    def __init__(self, inputs: Iterable[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._derived = weakref.WeakSet(tensor.untyped_storage() for tensor in inputs)
        self.values = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        read = [tensor for tensor in _tensors((args, kwargs)) if tensor.untyped_storage() in self._derived]
        if read and (written := _tensors(result)):
            self._derived.update(tensor.untyped_storage() for tensor in written)
            if not func.is_view and func is not torch.ops.aten._unsafe_view.default:
                # Further results of norms and attention are statistics that only training reads.
                self.values += sum(tensor.numel() for tensor in (*read, written[0]))
        return result


class PeakCounter(TorchDispatchMode):
    """Tracks the largest number of values that operators have allocated and that are still in use."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._alive: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()
        self.values = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = {tensor.untyped_storage() for tensor in _tensors((args, kwargs))}
        for tensor in _tensors(result):
            if tensor.untyped_storage() not in given:
                self._alive[tensor.untyped_storage()] = tensor.numel()
        self.values = max(self.values, sum(self._alive.values()))
        return result


def count_resident_values(module: nn.Module) -> int:
    """Counts the values that a module keeps on its device: its parameters and its buffers."""
    return sum(tensor.numel() for tensor in (*module.parameters(), *module.buffers()))
