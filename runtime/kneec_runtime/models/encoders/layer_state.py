"""What an encoder's layers hold besides their saved weights, all of which a faster copy would freeze."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from operator import is_
from types import FunctionType, MethodType
from typing import Any

from torch import Tensor, nn

_TORCH_ATTRIBUTES = frozenset(vars(nn.Module())) - {"training"}
_MAX_DEPTH = 6


class LayerSnapshot:
    """Notices when an attribute of a layer, an item in one, or a weight is changed.

    It compares objects by identity, because it is asked at every call of the encoder.
    """

    def __init__(self, encoder: nn.Module) -> None:
        self._views: list[Iterable[Any]] = []
        for layer in encoder.modules():
            own = [value for name, value in vars(layer).items() if name not in _TORCH_ATTRIBUTES]
            for value in (vars(layer), layer._modules, layer._parameters, layer._buffers, *own):
                if isinstance(value, dict | list | set):
                    self._views.append(value.values() if isinstance(value, dict) else value)
        self._values = list(chain.from_iterable(self._views))
        self._tensors = [
            each for each in self._values if isinstance(each, Tensor) and not each.is_inference()
        ]
        self._versions = [tensor._version for tensor in self._tensors]

    def is_current(self) -> bool:
        values = list(chain.from_iterable(self._views))
        is_same = len(values) == len(self._values) and all(map(is_, values, self._values))
        return is_same and self._versions == [tensor._version for tensor in self._tensors]


def layer_settings(layer: nn.Module) -> Any:
    """Returns the layer's class, attributes and unsaved buffers, as data whose `repr` can be compared."""
    attributes = {name: value for name, value in vars(layer).items() if name not in _TORCH_ATTRIBUTES}
    unsaved = {name: layer._buffers.get(name) for name in sorted(layer._non_persistent_buffers_set)}
    return id(type(layer)), _described(attributes | unsaved, _MAX_DEPTH)


def _described(value: Any, depth: int) -> Any:
    """Describes a value by its contents or, where they are unknown, by its identity."""
    if isinstance(value, bool | int | float | str | bytes | None):
        return value
    if isinstance(value, Tensor):
        return value.shape, hash(value.detach().cpu().double().numpy().tobytes())
    if isinstance(value, type) or not depth:
        return id(value)
    if isinstance(value, Mapping):
        parts = [*chain.from_iterable(value.items())]
    elif isinstance(value, list | tuple | set | frozenset):
        parts = list(value)
    elif isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, MethodType):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, FunctionType):
        parts = [id(value.__code__), value.__defaults__, *(c.cell_contents for c in value.__closure__ or ())]
    elif attributes := getattr(value, "__dict__", None):
        parts = [attributes]
    else:
        return id(value)
    return id(type(value)), [_described(part, depth - 1) for part in parts]
