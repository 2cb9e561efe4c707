"""Reads a `torch.save` file without importing or calling anything that the file names.

Unpickling only records each call that the file asks for. A second pass turns the recorded calls into
tensors, arrays and plain values, and every object of another class into a `AttrDict` of its attributes.
"""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from typing import Any, BinaryIO, Self

import numpy as np
import torch
from torch import serialization


class AttrDict(dict[Any, Any]):
    """A saved object's attributes or items as a dictionary. Both `saved.name` and `saved["name"]` work."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.__dict__ = self  # so that `vars(record)` works, as it did for the saved object


class _Text(str):
    """An object that was saved as one string, such as a version or a member of an enum."""

    @property
    def value(self) -> str:
        return str(self)


class _Integer(int):
    """An object that was saved as one integer, such as a member of an enum."""

    @property
    def value(self) -> int:
        return int(self)


class _Call:
    """Replaces every class and function during unpickling, and records what the file does with it."""

    name = ""
    dtype = torch.uint8  # torch reads this from the class of an untyped storage
    args: tuple[Any, ...]
    state: Any = None
    items: list[tuple[Any, Any]]
    elements: list[Any]

    def __new__(cls, *args: Any, **_: Any) -> Self:
        call = super().__new__(cls)
        call.args, call.items, call.elements = args, [], []
        return call

    def __call__(self, *args: Any) -> "_Call":
        return _Call(*args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items.append((key, value))

    def append(self, element: Any) -> None:
        self.elements.append(element)


class _Unpickler(pickle.Unpickler):
    """An unpickler that returns a recording stub for every class or function that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        return type("Recorded", (_Call,), {"name": f"{module}.{name}"})


def load_without_running_code(file: BinaryIO) -> object:
    """Loads a file in either `torch.save` format, without importing or calling anything that it names."""
    module = SimpleNamespace(Unpickler=_Unpickler, load=lambda f, **options: _Unpickler(f, **options).load())
    torch_io: Any = serialization
    # Not `torch.load`, which would run a TorchScript archive whatever the unpickler.
    if torch_io._is_zipfile(file):
        with torch_io._open_zipfile_reader(file) as archive:
            recorded = torch_io._load(archive, "cpu", module, encoding="utf-8")
    else:
        # Given a real file, torch would first try to extract it as a tar archive.
        recorded = torch_io._legacy_load(io.BytesIO(file.read()), "cpu", module, encoding="utf-8")
    return _Builder().build(recorded)


class _Builder:
    """Turns recorded calls into values. Each is built once, which preserves sharing and breaks cycles."""

    def __init__(self) -> None:
        self._built: dict[int, tuple[Any, Any]] = {}

    def build(self, value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, _Call):
            found = vars(torch).get(value.name.removeprefix("torch."))
            return found if isinstance(found, torch.dtype) else value.name
        if not isinstance(value, _Call | dict | list | tuple | set | frozenset):
            return value
        if id(value) not in self._built:
            self._built[id(value)] = value, None  # a reference back to an enclosing value becomes None
            self._built[id(value)] = value, self._build_new(value)
        return self._built[id(value)][1]

    def _build_new(self, value: Any) -> Any:
        if isinstance(value, dict):
            return self._mapping(value.items())
        if not isinstance(value, _Call):
            return type(value)(
                map(self._hashable if isinstance(value, set | frozenset) else self.build, value)
            )
        if value.name.startswith("omegaconf.") and isinstance(value.state, dict):
            value.state.pop("_parent", None)
        args, state = self.build(value.args), self.build(value.state)
        if value.name == "torch._tensor._rebuild_from_type_v2":  # a tensor subclass
            return _tensor(args[0], args[2])
        if value.name.startswith("torch._utils._rebuild_"):
            return _tensor(value.name, args)
        if builder := _builder(value.name):
            with suppress(TypeError, ValueError, LookupError, RuntimeError):
                return builder(args, state)
        if value.name.startswith("collections.") and value.name.endswith(("OrderedDict", "defaultdict")):
            return self._mapping(value.items)
        if value.items:
            return AttrDict(self._mapping(value.items))
        return self.build(value.elements) if value.elements else _object(value.name, args, state)

    def _mapping(self, items: Any) -> dict[Any, Any]:
        return {self._hashable(key): self.build(item) for key, item in items}

    def _hashable(self, key: Any) -> Any:
        built = self.build(key)
        try:
            hash(built)
        except TypeError:
            return repr(built)
        return built


def _tensor(function: str, args: tuple[Any, ...]) -> Any:
    name = function.rpartition(".")[2]
    if name in ("_rebuild_parameter", "_rebuild_parameter_with_state"):
        return args[0]
    if name in ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3"):
        storage, offset, shape, strides = args[:4]
        dtype = args[6] if name.endswith("v3") else storage.dtype
        # `as_strided` refuses to reach beyond the storage, where `set_` might enlarge it.
        return torch.empty(0, dtype=dtype).set_(storage._untyped_storage).as_strided(shape, strides, offset)
    return AttrDict()  # a sparse or quantised tensor


def _dtype(args: tuple[Any, ...], state: Any) -> Any:
    return np.dtype(str(args[0])).newbyteorder(state[1])


def _array(data: Any, dtype: Any, shape: Any, order: Any) -> Any:
    # `frombuffer` refuses a dtype that holds objects, so the file's bytes never become pointers.
    flat = np.fromiter(data, object) if isinstance(data, list) else np.frombuffer(data, dtype).copy()
    return flat.reshape(shape, order=order)


_Build = Callable[[tuple[Any, ...], Any], Any]
_BUILDERS: dict[tuple[str, str], _Build] = {
    ("_codecs", "encode"): lambda args, _: str(args[0]).encode("latin-1"),
    ("builtins", "bytes"): lambda args, _: b"".join(args),
    ("builtins", "set"): lambda args, _: set(*args),
    ("builtins", "frozenset"): lambda args, _: frozenset(*args),
    ("builtins", "getattr"): lambda args, _: _Text(args[1]),  # an enum member, saved by name
    ("collections", "Counter"): lambda args, _: dict(*args),
    ("numpy", "dtype"): _dtype,
    ("numpy", "scalar"): lambda args, _: np.frombuffer(args[1], args[0])[0],
    ("numpy", "_frombuffer"): lambda args, _: _array(*args),
    ("numpy", "_reconstruct"): lambda _, state: _array(state[4], state[2], state[1], "CF"[state[3]]),
    ("omegaconf", "DictConfig"): lambda _, state: AttrDict(state["_content"]),
    ("omegaconf", "ListConfig"): lambda _, state: state["_content"],
    ("pathlib", "PosixPath"): lambda args, _: Path(*args),
    ("pathlib", "PurePosixPath"): lambda args, _: Path(*args),
    ("pathlib", "WindowsPath"): lambda args, _: PureWindowsPath(*args),
    ("pathlib", "PureWindowsPath"): lambda args, _: PureWindowsPath(*args),
    ("torch", "Size"): lambda args, _: torch.Size(*args),
    ("torch", "device"): lambda args, _: torch.device(*args),
}
"""Builders for known classes, keyed by package and class name, since modules change between versions."""


def _builder(name: str) -> _Build | None:
    package = name.partition(".")[0].replace("__builtin__", "builtins")
    return _BUILDERS.get((package, name.rpartition(".")[2]))


def _object(name: str, args: tuple[Any, ...], state: Any) -> Any:
    """Converts a saved object of an unknown class to plain data."""
    if isinstance(state, tuple) and len(state) == 2 and isinstance(state[1], dict):  # a class with slots
        state = (state[0] if isinstance(state[0], dict) else {}) | state[1]
    if not isinstance(state, dict):
        if state is not None or len(args) != 1:
            return state or args or AttrDict()
        [value] = args
        return _Text(value) if type(value) is str else _Integer(value) if type(value) is int else value
    if name.startswith("omegaconf.") and "_val" in state:
        return state["_val"]
    if {"_parameters", "_buffers", "_modules"} <= state.keys():
        return _module_state(state)
    return AttrDict(state.get("__dict__", state))  # pydantic nests its attributes


def _module_state(module: dict[str, Any]) -> dict[str, Any]:
    """Returns the `state_dict()` of a module that was pickled whole, whose children are already converted."""
    unsaved = module.get("_non_persistent_buffers_set", ())
    own = (module["_parameters"] | module["_buffers"]).items()
    state = {name: tensor for name, tensor in own if tensor is not None and name not in unsaved}
    for child, tensors in module["_modules"].items():
        state |= {f"{child}.{name}": tensor for name, tensor in dict.items(tensors or {})}
    return state
