"""Finds the one set of weights in a checkpoint that fits the declared model, by its keys and shapes."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor, nn

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.averages import apply_average
from kneec_runtime.models.checkpoints.container import Checkpoint, State, abbreviate, dotted
from kneec_runtime.models.checkpoints.names import is_ignored, without_prefixes
from kneec_runtime.models.checkpoints.strict import strict_state_dict
from kneec_runtime.models.prefixes import common_length

Matcher = Callable[[State], tuple[State, State]]
"""Renames saved tensors for a model, and returns them with that model's `state_dict(keep_vars=True)`."""


class SelectedWeights(NamedTuple):
    """The set of weights that was chosen from a checkpoint."""

    key: str
    """The dotted path of the weights within their file. It is empty if they are at the top level."""
    state: State
    """The complete state dictionary for the model."""


class _Candidate(NamedTuple):
    """A possible set of weights: the tensors under one key prefix of one dictionary in the file."""

    path: str
    prefix: str
    state: State
    parameters: list[Tensor]
    """The candidate's tensors that match a model parameter in name and shape."""
    is_complete: bool

    @property
    def key(self) -> str:
        return dotted(self.path, self.prefix.removesuffix("."))


def choose_weights(
    checkpoint: Checkpoint, match: Matcher, ignore: Sequence[str], entry: str
) -> SelectedWeights:
    """Returns the only set of weights in a checkpoint that fits the model, or raises RunError.

    `entry` is a catalog line containing the placeholder KEY, which is shown if several sets fit.
    """
    try:
        return _choose(checkpoint, match, ignore, entry)
    except RunError:
        if not (averages := _completed_averages(checkpoint, match, ignore)):
            raise
    return _choose(replace(checkpoint, states=averages), match, ignore, entry)


def _completed_averages(checkpoint: Checkpoint, match: Matcher, ignore: Sequence[str]) -> dict[str, State]:
    """Completes each moving average under the member's key with the buffers of the nearest raw weights."""
    enough = sum(isinstance(tensor, nn.Parameter) for tensor in match({})[1].values()) / 2
    found: dict[str, list[tuple[int, State]]] = {}
    for path, state in checkpoint.outside.items():
        kept = without_prefixes(state, ignore)
        for raw in _candidates(path, kept, match, ignore, enough) if len(kept) >= enough else ():
            if (buffers := _buffers(raw, match)) is None:
                continue
            # Ignored parameters have their places in a list too.
            whole = {n.removeprefix(raw.prefix): t for n, t in state.items() if n.startswith(raw.prefix)}
            for where, average in checkpoint.states.items():
                if completed := apply_average(whole, raw.prefix, buffers, average, where):
                    nearness = common_length(where.split("."), raw.key.split("."))
                    used = {n: t for n, t in completed.items() if n in raw.state or n not in whole}
                    found.setdefault(where, []).append((nearness, used))
    averages = {}
    for where, completions in found.items():
        nearest = max(nearness for nearness, _ in completions)
        first, *rest = (state for nearness, state in completions if nearness == nearest)
        for other in rest:
            if first.keys() != other.keys() or not all(equals_any(first[n], [other[n]]) for n in first):
                raise RunError(
                    "holds averaged weights without buffers, and it is unclear which of its other sets of "
                    "weights should supply them"
                )
        averages[where] = first
    return averages


def _buffers(raw: _Candidate, match: Matcher) -> set[int] | None:
    """Returns the `id` of each buffer in a candidate, or None if the candidate is not a complete model."""
    if not raw.is_complete:
        return None
    named, wanted = match(raw.state)
    if any(name not in named and not name.endswith("num_batches_tracked") for name in wanted):
        return None
    return {id(named[n]) for n in wanted if n in named and not isinstance(wanted[n], nn.Parameter)}


def _choose(checkpoint: Checkpoint, match: Matcher, ignore: Sequence[str], entry: str) -> SelectedWeights:
    """Picks the best-fitting set of weights, and raises if a different set also has all the parameters."""
    if not checkpoint.states:
        raise RunError(f"holds no state dictionary here, only {abbreviate(list(checkpoint.saved))}")
    # Ignoring a saved setting called `backbone` must not drop the weights under `backbone.`.
    settings = {name for name, value in checkpoint.saved.items() if not isinstance(value, Tensor | dict)}
    ignore = [prefix for prefix in ignore if prefix not in settings]
    states = {
        path: without_prefixes(state, ignore)
        for path, state in checkpoint.states.items()
        if not is_ignored(path, ignore)
    }
    if not any(states.values()):
        raise RunError(f"has no weights other than those that `ignore: [{', '.join(ignore)}]` leaves out")
    needed = sum(isinstance(tensor, nn.Parameter) for tensor in match({})[1].values())
    enough = min(needed, max(map(len, states.values()))) / 2
    candidates = [
        candidate
        for path, state in states.items()
        if len(state) >= enough
        for candidate in _candidates(path, state, match, ignore, enough)
    ]
    best = min(candidates, key=lambda one: (-len(one.parameters), len(one.state), len(one.key)))
    copies = [one for one in candidates if one.is_complete and _are_equal(one.parameters, best.parameters)]
    if best.is_complete and (others := _other_matches(best, candidates, copies, states)):
        raise RunError(_ambiguity([best.key, *others], entry))
    # Keep the tensors outside the prefix, so that any that the model lacks are still reported.
    copied = (one.prefix for one in copies if one.path == best.path)
    taken = (best.prefix, *(prefix for prefix in copied if not best.prefix.startswith(prefix)))
    outside = {name: tensor for name, tensor in states[best.path].items() if not name.startswith(taken)}
    return SelectedWeights(best.key, strict_state_dict(*match(outside | best.state)))


def _candidates(
    path: str, state: State, match: Matcher, ignore: Sequence[str], enough: float
) -> Iterator[_Candidate]:
    """Yields the whole dictionary as a candidate, and then each key prefix that has `enough` tensors."""
    prefixes = Counter(name[: end + 1] for name in state for end, letter in enumerate(name) if letter == ".")
    yield (found := _candidate(path, "", state, match))
    for prefix in (prefix for prefix, count in prefixes.items() if count >= enough):
        under = {name.removeprefix(prefix): t for name, t in state.items() if name.startswith(prefix)}
        # If removing a prefix such as `backbone.` makes fewer names fit, it is part of the model's own names.
        inner = _candidate(path, prefix, without_prefixes(under, ignore), match)
        if inner.is_complete or len(inner.parameters) > len(found.parameters):
            yield inner


def _candidate(path: str, prefix: str, state: State, match: Matcher) -> _Candidate:
    with suppress(RunError):  # two names that become one are reported if this set is chosen
        named, wanted = match(state)
        needed = [name for name, tensor in wanted.items() if isinstance(tensor, nn.Parameter)] or wanted
        found = [named[name] for name in needed if name in named and named[name].shape == wanted[name].shape]
        return _Candidate(path, prefix, state, found, len(found) == len(needed))
    return _Candidate(path, prefix, state, [], False)


def _other_matches(
    best: _Candidate, candidates: list[_Candidate], copies: list[_Candidate], states: dict[str, State]
) -> list[str]:
    """Returns the keys of the other sets of weights that fit the model but have different values."""
    distinct = [copies[0]]
    for one in sorted(candidates, key=lambda one: (len(one.state), len(one.key))):
        if one.is_complete and not any(_are_equal(one.parameters, other.parameters) for other in distinct):
            distinct.append(one)
    # An average may be saved under other names, or as a plain list, so matching shapes are enough.
    shapes, named = Counter(t.shape for t in best.parameters), {c.path for c in candidates if c.is_complete}
    unnamed = [
        path
        for path, state in states.items()
        if path not in named
        and shapes <= Counter(tensor.shape for tensor in state.values())
        and not all(equals_any(tensor, state.values()) for tensor in best.parameters)
    ]
    return [one.key for one in distinct[1:]] + unnamed


def _are_equal(first: list[Tensor], second: list[Tensor]) -> bool:
    return all(one is other or equals_any(one, [other]) for one, other in zip(first, second, strict=True))


def equals_any(tensor: Tensor, others: Iterable[Tensor]) -> bool:
    """Whether a tensor has the same shape and values as any of the others, ignoring their dtypes."""
    return any(other.shape == tensor.shape and other.to(tensor.dtype).equal(tensor) for other in others)


def _ambiguity(keys: list[str], entry: str) -> str:
    """Writes the error message for a checkpoint in which several sets of weights fit."""
    named = ", ".join(f"`{key}`" if key else "the file's top level" for key in keys)
    example = next((key for key in keys if "ema" in key.lower()), max(keys, key=bool))
    line = entry.replace("KEY", example if example.isidentifier() else json.dumps(example))
    text = f"holds {len(keys)} different sets of weights that fit the model: {named}"
    text += f"\n  help: choose one with `key`, as in `{line}`"
    # The outer of two nested sets has no key of its own.
    outer = min(keys, key=len)
    if inner := [
        key.removeprefix(outer).lstrip(".") for key in keys if key.startswith(outer and f"{outer}.")
    ]:
        prefixes = ", ".join(f"{key}." for key in inner if key)
        text += f", or leave the others out with `ignore: [{prefixes}]`"
    return text
