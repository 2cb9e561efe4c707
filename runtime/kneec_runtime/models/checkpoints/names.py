"""Renames a checkpoint's keys to the names that the declared model uses."""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from timm.models import ResNet
from torch import Tensor
from torch.nn import functional

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.container import State
from kneec_runtime.models.encoders.architecture import Backbone

_HUGGING_FACE = (
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection\.", "patch_embed.proj."),
    (r"^encoder\.layer\.", "blocks."),
    # These names differ between saved files or transformers 4, and recent versions of transformers 5.
    (r"\.attention\.(?:output\.dense|o_proj)\.", ".attn.proj."),
    (r"\.attention\.(?:attention\.)?([qkv])(?:uery|ey|alue|_proj)\.", r".attn.\1."),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
    (r"^layernorm\.", "norm."),
)
_RADIMAGENET = (
    (r"^0\.", "conv1."),
    (r"^1\.", "bn1."),
    *((rf"^{n + 3}\.", f"layer{n}.") for n in (1, 2, 3, 4)),
)


def _rekey(state: State, new_name: Callable[[str], str]) -> State:
    origins: dict[str, str] = {}
    for key in state:
        if (other := origins.setdefault(name := new_name(key), key)) != key:
            raise RunError(f"has keys {other} and {key}, which both become {name}")
    return {name: state[key] for name, key in origins.items()}


def _substitute(state: State, rules: Sequence[tuple[str, str]]) -> State:
    def new_name(key: str) -> str:
        for pattern, replacement in rules:
            key = re.sub(pattern, replacement, key)
        return key

    return _rekey(state, new_name)


def unwrap(key: str) -> str:
    """Removes the key parts that torch.compile, DataParallel and AveragedModel add, such as `module.`."""
    return re.sub(r"(?:^|(?<=\.))(?:(?:module|_orig_mod)\.)+", "", key)


def unwrapped(state: State) -> State:
    return _rekey({key: tensor for key, tensor in state.items() if key != "n_averaged"}, unwrap)


def shared_prefixes(state: State) -> list[str]:
    """The dotted prefixes that all keys start with, shortest first. The first is the empty one."""
    steps = next(iter(state), "").split(".")[:-1]
    prefixes = accumulate((f"{step}." for step in steps), initial="")
    return [prefix for prefix in prefixes if all(key.startswith(prefix) for key in state)]


def is_ignored(path: str, ignore: Sequence[str]) -> bool:
    """Whether a saved name starts with one of the prefixes, with or without wrappers such as `module.`."""
    return bool(ignore) and any(f"{name}.".startswith(tuple(ignore)) for name in (path, unwrap(path)))


def without_prefixes(state: State, ignore: Sequence[str]) -> State:
    return {key: tensor for key, tensor in state.items() if not is_ignored(key, ignore)}


def renamed(state: State, rules: Sequence[tuple[str, str]]) -> State:
    """Applies a family's `rename` rules to a state dictionary.

    The longest matching prefix of each key is replaced.
    """
    replacements = {"": ""} | {unwrap(old): new for old, new in rules}

    def new_name(key: str) -> str:
        old = max(filter(key.startswith, replacements), key=len)
        return replacements[old] + key.removeprefix(old)

    return _rekey(unwrapped(state), new_name)


def timm_names(state: State, backbone: Backbone) -> State:
    """Converts an encoder's weights from timm, transformers or RadImageNet form to that of `backbone`."""
    hugging_face = "embeddings.cls_token" in state
    if hugging_face:
        state = _join_qkv(_substitute(state, _HUGGING_FACE))
        state.pop("embeddings.mask_token", None)
    elif isinstance(backbone, ResNet):
        state = _substitute(state, _RADIMAGENET)
    if "pos_embed" in state and hasattr(backbone, "dynamic_img_size") and backbone.pos_embed is not None:
        # Each library resamples position embeddings in its own way on every call. Here it is done once.
        state = state | {"pos_embed": _resample(state["pos_embed"], backbone, antialias=not hugging_face)}
    return state


def _join_qkv(state: State) -> State:
    for query in [key for key in state if ".attn.q." in key]:
        keys = [query.replace(".q.", f".{part}.") for part in "qkv"]
        if all(key in state and state[key].shape == state[query].shape for key in keys):
            state[query.replace(".q.", ".qkv.")] = torch.cat([state.pop(key) for key in keys])
    return state


def _resample(saved: Tensor, backbone: Backbone, *, antialias: bool) -> Tensor:
    """Resizes a square grid of position embeddings to the model's size. Other shapes are left unchanged."""
    height, width = backbone.patch_embed.grid_size
    prefix = backbone.pos_embed.shape[1] - height * width
    side = round(max(saved.shape[1] - prefix, 1) ** 0.5) if saved.ndim == 3 else 0
    if saved.shape == backbone.pos_embed.shape or saved.shape[:2] != (1, prefix + side**2):
        return saved
    # In float64, so that the rounded result, and with it the lock's digest, is the same on every machine.
    grid = saved[:, prefix:].double().unflatten(1, (side, side)).permute(0, 3, 1, 2)
    grid = functional.interpolate(grid, (height, width), mode="bicubic", antialias=antialias)
    return torch.cat([saved[:, :prefix].float(), grid.flatten(2).mT.float()], dim=1)
