"""Checks that saved weights match a model's keys and shapes exactly, and suggests a fix if they do not."""

from collections import Counter
from collections.abc import Collection

from kneec_runtime.errors import RunError
from kneec_runtime.models.checkpoints.container import State, abbreviate
from kneec_runtime.models.prefixes import common_length


class WeightsMismatchError(RunError):
    """Saved weights do not fit the model. `sizes` has the (saved, expected) pairs of differing dimensions."""

    def __init__(self, message: str, sizes: Collection[tuple[int, int]] = ()) -> None:
        super().__init__(message)
        self.sizes = sizes


def strict_state_dict(saved: State, wanted: State) -> State:
    """Returns `saved` in the key order and dtypes of `wanted`. Raises if any key or shape differs."""
    # Older files lack this counter, which inference never reads.
    counters = {key: value for key, value in wanted.items() if key.endswith("num_batches_tracked")}
    missing = [key for key in wanted if key not in saved and key not in counters]
    unexpected = [key for key in saved if key not in wanted]
    misshaped = [
        f"{key} is {list(saved[key].shape)}, not {list(wanted[key].shape)}"
        for key in wanted
        if key in saved and saved[key].shape != wanted[key].shape
    ]
    faults = {"missing": missing, "unexpected": unexpected, "of another shape": misshaped}
    if lines := [f"\n  {len(keys)} {fault}: {abbreviate(keys)}" for fault, keys in faults.items() if keys]:
        shared = saved.keys() & wanted.keys()
        sizes = {pair for key in shared for pair in zip(saved[key].shape, wanted[key].shape, strict=False)}
        raise WeightsMismatchError(
            "does not fit the declared model:" + "".join(lines) + _hint(missing, unexpected, wanted),
            {(found, needed) for found, needed in sizes if found != needed},
        )
    return {key: saved.get(key, value).detach().to(value.dtype) for key, value in wanted.items()}


def _hint(missing: list[str], unexpected: list[str], wanted: State) -> str:
    """Suggests the catalog setting that would resolve the missing and unexpected keys, if there is one."""
    if unexpected and all(key.endswith("slot_prior") for key in unexpected):
        return "\n  help: declare `slot_prior: true`"
    if {"gate.weight", "gate.bias"} in (
        {key.removeprefix("head.") for key in keys} for keys in (missing, unexpected)
    ):
        return f"\n  help: declare `head: {'window' if missing else 'gated'}_attention`"
    if unexpected and not missing:
        prefixes = dict.fromkeys("".join(key.partition(".")[:2]) for key in unexpected)
        if not any(key.startswith(tuple(prefixes)) for key in wanted):
            return f"\n  help: if only training used them, add `ignore: [{', '.join(prefixes)}]`"
        return "\n  help: if only training used them, list their prefixes under `ignore`"
    rules: Counter[tuple[str, str]] = Counter()
    for old, new in {_prefixes(saved, key) for saved in unexpected[:4] for key in missing}:
        matched = {new + key.removeprefix(old) for key in unexpected if key.startswith(old)}
        rules[old, new] = len(matched.intersection(missing))
    for (old, new), count in rules.most_common(1):
        if count > max(len(missing) / 2, 1):
            return f'\n  help: `rename: {{"{old}": "{new}"}}` supplies {count} missing keys'
    return ""


def _prefixes(saved: str, wanted: str) -> tuple[str, str]:
    """Returns the prefixes of two dotted keys that remain after removing their common ending."""
    old, new = saved.split("."), wanted.split(".")
    common = common_length(old[::-1], new[::-1])
    return "".join(f"{s}." for s in old[: len(old) - common]), "".join(
        f"{s}." for s in new[: len(new) - common]
    )
