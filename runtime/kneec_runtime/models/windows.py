"""Selects the slices of a volume that make up each window (a three-channel image) for a family."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneec_runtime.inputs.volume import Volume
from kneec_runtime.plan import Family, Input

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
_SAMPLED_ROW_STEP = 64
_NEIGHBOURS = np.array([-1, 0, 1])


@dataclass(frozen=True)
class WindowLayout:
    """A family's images, arranged as [passes, items]. The head runs once per pass, on all of its items."""

    slices: Indices
    """The slice index for each image's three channels, as [passes, items, 3]."""
    flipped: Flags
    """Whether each image is mirrored horizontally."""
    mask: Flags
    """Whether the head attends to each image."""


def lay_out(family: Family, settings: Input, volume: Volume, counts: Sequence[int] = ()) -> WindowLayout:
    """Lays out a family's windows for its own window count, or for each of the ascending `counts`.

    With `counts`, a bag head gets one pass for each count, padded with masked items. A slot head gets the
    passes of the largest count, since they include those of the smaller ones.
    """
    sizes, counts = settings.slot_sizes, counts or [family.windows]
    slot_of = np.repeat(np.arange(len(sizes)), sizes)
    feed = family.model.feed
    if feed == "token":
        passes = [np.arange(len(slot_of))]
    elif feed == "slot":
        passes = list(_slot_centres(sizes, counts[-1]).T)
    elif settings.windows_per_slot:
        passes = [_slot_centres(sizes, count).ravel() for count in counts]
    else:
        passes = _stack_centres(volume.pixels, counts)
    is_item = np.arange(len(passes[-1])) < np.array([len(each) for each in passes])[:, None]
    centres = np.zeros(is_item.shape, np.int64)
    centres[is_item] = np.concatenate(passes)
    slices = (centres[..., None] + _NEIGHBOURS * (feed != "token")).clip(0, len(slot_of) - 1)
    slots = slot_of[slices[..., 1]]

    mask = np.array(volume.present)[slots]
    if feed == "bag" and (not settings.windows_per_slot or not mask.any()):
        mask = np.ones_like(mask)

    backwards = np.full(slots.shape, family.view == "reversed")
    flipped = np.zeros_like(backwards)
    if family.view == "mirrored":
        backwards = (np.array(settings.planes) == "sagittal")[slots]
        flipped = ~backwards
    return WindowLayout(np.where(backwards[..., None], slices[..., ::-1], slices), flipped, mask & is_item)


def _stack_centres(pixels: NDArray[np.uint8], counts: Sequence[int]) -> list[Indices]:
    filled = np.flatnonzero(pixels.max(axis=(1, 2)))
    centres = np.arange(filled[0] + 1, filled[-1]) if len(filled) >= 3 else np.array([1])
    return [centres[np.linspace(0, len(centres) - 1, count).round().astype(np.int64)] for count in counts]


def _slot_centres(sizes: tuple[int, ...], count: int) -> Indices:
    """Returns the centre slices of the middle `count` windows of every slot, as [slots, count]."""
    depth = sizes[0]
    first = (depth - 2 - count) // 2 + 1
    return np.add.outer(np.arange(len(sizes)) * depth, np.arange(first, first + count))


def windows_given(family: Family, settings: Input, passes: int, items: int) -> int:
    """Converts the shape of a head's input into a window count, in the unit of `Family.windows`."""
    images = items if family.model.feed == "bag" else passes * items
    return images * family.windows // family.images(settings)


def passes_by_count(family: Family) -> list[slice]:
    """Returns the range of passes that gives the prediction for each of `family.window_counts`."""
    counts = family.window_counts
    if family.model.feed == "bag":
        return [slice(index, index + 1) for index in range(len(counts))]
    return [slice((counts[-1] - count) // 2, (counts[-1] + count) // 2) for count in counts]


def first_copies(pixels: NDArray[np.uint8]) -> Indices:
    """Maps each slice to the first identical slice.

    Short series repeat slices, and absent slots are blank.
    """
    originals: dict[bytes, list[int]] = {}
    copies = np.arange(len(pixels))
    for index, plane in enumerate(pixels):
        # Hashing whole slices is slow, so a few rows find the candidates and a full comparison decides.
        candidates = originals.setdefault(plane[::_SAMPLED_ROW_STEP].tobytes(), [])
        copies[index] = next((other for other in candidates if np.array_equal(pixels[other], plane)), index)
        if copies[index] == index:
            candidates.append(index)
    return copies


def distinct_images(layout: WindowLayout, copies: Indices, needed: Flags) -> tuple[Indices, Indices]:
    """Deduplicates the needed images, so that each is encoded only once.

    Returns the distinct images, each as three slice indices and a flip flag, and each item's index among
    them. An item that is not needed gets the index after the last.
    """
    images = np.concatenate([copies[layout.slices], layout.flipped[..., None]], axis=-1)
    distinct, inverse = np.unique(images[needed], axis=0, return_inverse=True)
    rows: Indices = np.full(needed.shape, len(distinct), np.int64)
    rows[needed] = inverse.reshape(-1)
    return distinct.astype(np.int64), rows
