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
    """The weights and the other saved values that a checkpoint file holds for one member."""

    states: dict[str, State]
    """Each dictionary or list of tensors under the member's `key`, by its dotted path in the file."""
    saved: dict[str, Any]
    """The values saved beside the weights, such as settings. An inner value overrides an outer namesake."""
    others: dict[str, Any] = field(default_factory=dict)
    """The values saved beside the file's other sets of weights."""
    outside: dict[str, State] = field(default_factory=dict)
    """The dictionaries and lists of tensors that are not under the member's `key`, by dotted path."""


def is_safetensors(file: str) -> bool:
    return file.lower().endswith(".safetensors")


def unpack(file: BinaryIO, name: str) -> object:
    """Reads a `torch.save` or safetensors file, without running any code from it."""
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
    """Returns the entries of a dictionary or list, keyed by text as in a dotted path."""
    if isinstance(value, dict):
        # An AttrDict's item may shadow `.items`.
        return {str(name): child for name, child in dict.items(value)}
    return {str(index): child for index, child in enumerate(value)} if isinstance(value, list | tuple) else {}


def dotted(*steps: str) -> str:
    return ".".join(filter(None, steps))


def walk(value: object, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Yields `value` and everything nested in it, with dotted paths.

    A shared container is entered only once.
    """
    seen = set() if seen is None else seen
    yield path, value
    if isinstance(value, dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        for name, child in children(value).items():
            yield from walk(child, dotted(path, name), seen)


def states_in(value: object, path: str = "") -> dict[str, State]:
    """Returns the tensors of every dictionary or list nested in `value`, keyed by its dotted path."""
    found = {where: _tensors(inner) for where, inner in walk(value, path)}
    return {where: state for where, state in found.items() if state}


def select(content: object, key: str | None) -> Checkpoint:
    """Extracts the weights under a dotted `key`. In a flat file, such as safetensors, the key is a prefix."""
    steps, top = key.split(".") if key else [], children(content)
    if steps and _step(top, steps[0]) is None:
        # Lightning's `model_ema` may be named without the `state_dict` that holds it.
        steps[:0] = [name for name in _USUAL_KEYS if _step(children(top.get(name)), steps[0])][:1]
    level = top
    for step in steps:
        if (inner := _step(level, step)) is None:
            raise RunError(
                f"has no {step!r} for key {key!r}; the entries at that level are "
                f"{abbreviate(_first_steps(level))}"
            )
        level = inner
    if not (states := states_in(level, dotted(*steps))):
        return Checkpoint({}, level)
    # Size is tensors times values, so that neither optimiser state nor one large table is taken for weights.
    sizes = {path: len(state) * sum(map(Tensor.numel, state.values())) for path, state in states.items()}
    largest = [path for path, size in sizes.items() if 4 * size >= max(sizes.values())]
    paths = [path.split(".") if path else [] for path in largest]
    around = paths[0][: min(common_length(paths[0], path) for path in paths)]
    saved = _saved(top, around, {tuple(states[path]) for path in largest})
    outside = {path: state for path, state in states_in(top if key else {}).items() if path not in states}
    return Checkpoint(states, saved, _beside(top, around), outside)


def _beside(level: dict[str, Any], path: list[str]) -> dict[str, Any]:
    """Returns the dictionaries and lists that are siblings of each step along `path`."""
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
    """Collects the values along `path` that are not weights.

    `weights` has the keys of each set of weights.
    """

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
    """Joins the first four names for a message, and says how many more there are."""
    rest = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return (", ".join(names[:4]) or "nothing") + rest
