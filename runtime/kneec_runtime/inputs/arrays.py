"""Checks and converts model inputs, each of which is a dictionary of numpy arrays inside the kernel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.plan.inputs import MAX_ARRAY_BYTES

Arrays = Mapping[str, NDArray[Any]]

_IMAGE_AXES = 3


class InvalidArraysError(Exception):
    """A user's function returned something unusable. The message completes the phrase "it returned ..."."""


def as_arrays(returned: object) -> Arrays:
    """Copies a user function's result into a dictionary of arrays that `torch.from_numpy` accepts.

    Each array keeps its type and shape. A result of None, which means that nothing was found, becomes `{}`.
    """
    if returned is None:
        return {}
    if not isinstance(returned, Mapping):
        raise InvalidArraysError(f"a {type(returned).__name__} instead of a dictionary of arrays")
    arrays = {name: _as_array(name, value) for name, value in returned.items()}
    if (size := total_bytes(arrays)) > MAX_ARRAY_BYTES:
        largest = max(arrays, key=lambda name: arrays[name].nbytes)
        raise InvalidArraysError(
            f"{size / 2**30:.1f} GiB of arrays, over the limit of {MAX_ARRAY_BYTES / 2**30:g} GiB for one "
            "study "
            f"(the largest is {largest!r}, {describe_array(arrays[largest])})"
        )
    # Copied, because the function may write into the same array when it is called again.
    return {name: np.array(array, _torch_dtype(array.dtype), order="C") for name, array in arrays.items()}


def _as_array(name: object, value: Any) -> NDArray[Any]:
    if not isinstance(name, str):
        raise InvalidArraysError(f"the key {name!r}, which is not text")
    if isinstance(value, np.ma.MaskedArray):
        raise InvalidArraysError(
            f"a masked array under {name!r}; return its values and its mask under two keys"
        )
    if hasattr(value, "detach"):  # A tensor. Readers do not import torch.
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).detach().cpu()
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidArraysError(
            f"a {type(value).__name__} under {name!r} that is not one array ({error}); "
            "give each array of a different shape its own key"
        ) from None
    if array.dtype.kind not in "biufc":
        kind = "text" if array.dtype.kind in "US" else f"a {type(value).__name__}"
        raise InvalidArraysError(f"{kind} under {name!r}, where only numbers and booleans can reach a model")
    # Python floats become float32, as in `torch.tensor`, so that they do not push a model into float64.
    return array.astype(np.float32) if array.dtype == np.float64 and _is_python_number(value) else array


def _is_python_number(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_python_number, value))
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def _torch_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Returns the closest type that torch accepts: in native byte order, and no wider than a double."""
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, 16 if dtype.kind == 'c' else 8)}")


def total_bytes(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def describe_array(array: NDArray[Any]) -> str:
    return f"{array.dtype.name} {list(array.shape)}"


def is_blank(arrays: Arrays) -> bool:
    """Whether the arrays contain no image information, because their images are empty or constant.

    The images are the arrays with at least three axes or, if there are none, two. If there are no images at
    all, the result is true only if every array is empty.
    """
    axes = min(max((array.ndim for array in arrays.values()), default=0), _IMAGE_AXES)
    if axes < 2:
        return not total_bytes(arrays)
    return not any(_varies(array) for array in arrays.values() if array.ndim >= axes and array.size)


def _varies(array: NDArray[Any]) -> bool:
    """Whether an array has more than one value, counting NaN as a value.

    It usually stops at the first image.
    """
    first, images = array.flat[0], array.reshape(-1, *array.shape[-2:])
    return any((~np.isnan(image) if np.isnan(first) else image != first).any() for image in images)
