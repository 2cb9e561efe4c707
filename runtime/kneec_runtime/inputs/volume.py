"""The fixed-size uint8 volume that a recipe returns, from which kneec cuts the models' windows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.arrays import Arrays, InvalidArraysError, as_arrays, describe_array
from kneec_runtime.plan import Input

_KEYS = ("pixels", "present")


@dataclass(frozen=True)
class Volume(Mapping[str, NDArray[Any]]):
    """A study's preprocessed slices. It also acts as a dictionary with the keys `pixels` and `present`."""

    pixels: NDArray[np.uint8]
    """The slices of all slots, one slot after another, as [slices, size, size]."""
    present: tuple[bool, ...]
    """For each slot, whether it holds an image. An absent slot is filled with zeros."""

    @classmethod
    def of(cls, arrays: Arrays) -> "Volume":
        return cls(arrays["pixels"], tuple(map(bool, arrays["present"])))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return {"pixels": self.pixels, "present": np.array(self.present, bool)}[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_KEYS)

    def __len__(self) -> int:
        return len(_KEYS)


def as_declared(returned: object, settings: Input) -> Arrays:
    """Copies what a user's recipe or step returned. Raises InvalidArraysError if it is not as declared."""
    if not (sizes := settings.slot_sizes):
        return as_arrays(returned)
    if not isinstance(returned, Mapping):
        raise InvalidArraysError(f"a {type(returned).__name__} instead of a Volume that holds a numpy array")
    if "pixels" not in returned or not returned.keys() <= set(_KEYS):
        raise InvalidArraysError(
            f"the keys {list(returned)}, but an input with `slices` and `size` takes `pixels` and `present`"
        )
    arrays = as_arrays(returned)
    pixels, present = arrays["pixels"], arrays.get("present", np.ones(len(sizes), bool))
    shape = (sum(sizes), settings.size, settings.size)
    if pixels.dtype != np.uint8 or pixels.shape != shape:
        raise InvalidArraysError(
            f"{pixels.dtype} pixels of shape {pixels.shape} instead of uint8 of shape {shape}"
        )
    if present.shape != (len(sizes),):
        raise InvalidArraysError(
            f"`present` = {describe_array(present)} instead of one flag for each of {len(sizes)} slots"
        )
    for slot, block in enumerate(np.split(pixels, np.cumsum(sizes)[:-1])):
        if not present[slot] and block.any():
            raise InvalidArraysError(f"pixels in slot {slot}, which it marked absent")
    return Volume.of({"pixels": pixels, "present": present})
