"""Finds the state dictionaries in a checkpoint file, and the values that were saved beside them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import safetensors.torch
from torch import Tensor

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.unpickling import load_without_running_code
from kneec_runtime.models.prefixes import common_length

State = dict[str, Tensor]
_USUAL_KEYS = ("model", "state_dict", "model_state_dict")


@dataclass(frozen=True)
class Checkpoint:
    """What a file holds for one member."""

    states: dict[str, State]
    """Each dictionary or list of tensors under the member's `key`, by its dotted path in the file."""
    saved: dict[str, Any]
    """The other values of the dictionaries around the weights. An inner one replaces an outer of its name."""
    others: dict[str, Any] = field(default_factory=dict)
    """Like `saved`, but with the wrappers of the file's other sets of weights."""
    outside: dict[str, State] = field(default_factory=dict)
    """Like `states`, for the rest of the file."""


def is_safetensors(file: str) -> bool:
    return file.lower().endswith(".safetensors")


def unpack(file: BinaryIO, name: str) -> object:
    """The contents of a checkpoint file. No code from the file runs."""
    try:
        if not is_safetensors(name):
            return load_without_running_code(file)
        data = file.read()
        tensors = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return (header.get("__metadata__") or {}) | tensors
    except Exception as error:
        raise RunError(f"is not a whole torch.save or safetensors file ({type(error).__name__})") from error


def children(value: object) -> dict[str, Any]:
    """The entries of a dictionary or a list, by the names that a dotted key gives them."""
    if isinstance(value, dict):
        return {str(name): child for name, child in dict.items(value)}  # a Record's item may hide `.items`
    return {str(index): child for index, child in enumerate(value)} if isinstance(value, list | tuple) else {}


def dotted(*steps: str) -> str:
    return ".".join(filter(None, steps))


def walk(value: object, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """`value` and all that it holds, each with its dotted path. A shared container is entered once."""
    seen = set() if seen is None else seen
    yield path, value
    if isinstance(value, dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        for name, child in children(value).items():
            yield from walk(child, dotted(path, name), seen)


def states_in(value: object, path: str = "") -> dict[str, State]:
    """The tensors of each dictionary or list in `value` that has any."""
    found = {where: _tensors(inner) for where, inner in walk(value, path)}
    return {where: state for where, state in found.items() if state}


def select(content: object, key: str | None) -> Checkpoint:
    """The weights under a dotted `key`. Among flat names, as in safetensors, the key is a prefix."""
    steps, top = key.split(".") if key else [], children(content)
    if steps and _step(top, steps[0]) is None:
        # Lightning's `model_ema` may be named without the `state_dict` that holds it.
        steps[:0] = [name for name in _USUAL_KEYS if _step(children(top.get(name)), steps[0])][:1]
    level = top
    for step in steps:
        if (inner := _step(level, step)) is None:
            raise RunError(f"has no {step!r} for key {key!r}; there it has {abbreviate(_first_steps(level))}")
        level = inner
    if not (states := states_in(level, dotted(*steps))):
        return Checkpoint({}, level)
    # Counted in tensors and in values, so that neither an optimiser's state nor a table passes for weights.
    sizes = {path: len(state) * sum(map(Tensor.numel, state.values())) for path, state in states.items()}
    largest = [path for path, size in sizes.items() if 4 * size >= max(sizes.values())]
    paths = [path.split(".") if path else [] for path in largest]
    around = paths[0][: min(common_length(paths[0], path) for path in paths)]
    saved = _saved(top, around, {tuple(states[path]) for path in largest})
    outside = {path: state for path, state in states_in(top if key else {}).items() if path not in states}
    return Checkpoint(states, saved, _beside(top, around), outside)


def _beside(level: dict[str, Any], path: list[str]) -> dict[str, Any]:
    """The dictionaries and lists that `path` passes by."""
    if not path:
        return {}
    passed = {name: value for name, value in level.items() if name != path[0] and children(value)}
    return passed | _beside(_step(level, path[0]) or {}, path[1:])


def _tensors(value: object) -> State:
    return {name: child for name, child in children(value).items() if isinstance(child, Tensor)}


def _step(level: dict[str, Any], step: str) -> dict[str, Any] | None:
    if step in level:
        return children(level[step])
    return {
        name[len(step) + 1 :]: item for name, item in level.items() if name.startswith(f"{step}.")
    } or None


def _first_steps(level: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(name.partition(".")[0] for name in level))


def _saved(level: dict[str, Any], path: list[str], weights: set[tuple[str, ...]]) -> dict[str, Any]:
    """The values along `path`, but not weights or other members. `weights` has each set's tensor names."""

    def holds_weights(value: object, rest: list[str]) -> bool:
        inner = children(value)
        if tuple(_tensors(inner)) in weights:
            return True
        return bool(rest and inner) and holds_weights(_step(inner, rest[0]), rest[1:])

    is_state = tuple(_tensors(level)) in weights
    saved = {
        name: value
        for name, value in level.items()
        if not (isinstance(value, Tensor) and (is_state or "." in name))
        and not (path and name == path[0])
        and not holds_weights(value, path[1:])
    }
    return saved | _saved(_step(level, path[0]) or {}, path[1:], weights) if path else saved


def abbreviate(names: list[str]) -> str:
    rest = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return (", ".join(names[:4]) or "nothing") + rest
