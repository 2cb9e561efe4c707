"""Completes moving-average (EMA) weights that were saved without the model's buffers, as torch_ema does."""

import re
from collections.abc import Collection

from kneec_runtime.models.checkpoints.container import State
from kneec_runtime.models.checkpoints.names import unwrap

_AVERAGE = re.compile("ema|shadow|swa|avg|average", re.I)
_NORM_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")


def apply_average(
    raw: State, prefix: str, buffers: Collection[int], average: State, path: str
) -> State | None:
    """Returns `raw` with its parameters replaced by `average`, or None if `average` does not match them.

    `prefix` is the key prefix under which `raw` was saved. `buffers` holds the `id` of each buffer in `raw`.
    """
    parameters = [
        name for name, tensor in raw.items() if id(tensor) not in buffers and not name.endswith(_NORM_BUFFERS)
    ]
    if list(average) == list(map(str, range(len(average)))):
        # A list follows `model.parameters()`, which has the order of the state dictionary.
        if [raw[name].shape for name in parameters] != [tensor.shape for tensor in average.values()]:
            return None
        return raw | dict(zip(parameters, average.values(), strict=True))
    names = {_spelling(start + name): name for name in raw for start in (prefix, "")}
    named = {names.get(_spelling(name), name): tensor for name, tensor in average.items()}
    shared = named.keys() & raw.keys()
    # An average may omit frozen parameters. Only its name distinguishes that from an incomplete checkpoint.
    if not shared or not shared.issubset(parameters):
        return None
    return raw | named if len(shared) == len(parameters) or _AVERAGE.search(path) else None


def _spelling(name: str) -> str:
    """Normalises a state dictionary's key for matching.

    This is needed because a weight average that is stored in buffers cannot have dots in its names.
    """
    return re.sub(r"[._]", "", unwrap(name))
