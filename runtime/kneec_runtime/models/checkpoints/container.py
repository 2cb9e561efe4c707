"""Finds a state dictionary, and what was saved beside it, in a file. Never runs pickled code."""

import re
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PosixPath
from typing import Any, BinaryIO

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from kneec_runtime.errors import RunError

State = dict[str, Tensor]
_WEIGHT_KEYS = ("model", "state_dict", "model_state_dict")


@dataclass(frozen=True)
class Checkpoint:
    state: State
    notes: dict[str, Any]
    """The other values of the dictionaries around the weights, such as `lab` and `fingerprint`."""


def is_safetensors(file: str) -> bool:
    return file.lower().endswith(".safetensors")


def _plain_values() -> list[Any]:
    """What the safe loader may build besides tensors. Arrays of objects are left out."""
    makers = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float32(0).__reduce__()[0]}
    # numpy 1 and numpy 2 pickle the same two functions under different names.
    named = [
        (f, f"numpy.{core}.multiarray.{name}") for name, f in makers.items() for core in ("core", "_core")
    ]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"}
    return [*named, *dtypes, np.ndarray, np.dtype, Namespace, PosixPath]


def unpack(file: BinaryIO, name: str) -> object:
    try:
        if is_safetensors(name):
            return safetensors.torch.load(file.read())
        # Not the context manager, whose end would take the list away from the other reading thread.
        torch.serialization.add_safe_globals(_plain_values())
        return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        if refused := re.search(r"(?:GLOBAL |but got <class ')([\w.]+)", str(error)):
            raise RunError(
                f"holds a pickled {refused[1]}, and kneec runs no code from a checkpoint; "
                "save only `model.state_dict()` and plain values"
            ) from error
        raise RunError(
            f"is not a whole torch.save or safetensors file of plain values ({type(error).__name__})"
        ) from error


def _children(value: object) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(name): child for name, child in value.items()}
    return {str(index): child for index, child in enumerate(value)} if isinstance(value, list | tuple) else {}


def select(content: object, key: str | None) -> Checkpoint:
    """The weights under a dotted `key`. In a flat file, such as safetensors, the key is a prefix."""
    level = _children(content)
    notes: dict[str, Any] = {}
    for step in key.split(".") if key else ():
        notes |= level
        flat = {name[len(step) + 1 :]: value for name, value in level.items() if name.startswith(f"{step}.")}
        if step not in level and not flat:
            raise RunError(f"has no {step!r} for key {key!r}; there it has {some(list(level))}")
        level = _children(level[step]) if step in level else flat
    if inner := next((name for name in _WEIGHT_KEYS if isinstance(level.get(name), Mapping)), None):
        notes |= level
        level = _children(level[inner])
    if not level or not all(isinstance(value, Tensor) for value in level.values()):
        raise RunError(f"holds no state dictionary here, but {some(list(level))}; name one with `key`")
    return Checkpoint({name: tensor.detach() for name, tensor in level.items()}, notes)


def some(names: list[str]) -> str:
    rest = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return (", ".join(names[:4]) or "nothing") + rest
