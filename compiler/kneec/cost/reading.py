"""Computes the charges for reading DICOM files. Decode groups that need the same file pay for it once."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

from kneec.cost.basis import least_reliable
from kneec.cost.sharing import Charge, Charges
from kneec.spec.profile_schema import Figure, Profile, input_key
from kneec_runtime.plan import Group, SlotsInput, StackInput
from kneec_runtime.plan.host import assumed_reading_seconds
from kneec_runtime.plan.measurements import InputSize

HEADERS = ("headers",)
"""The key of the charge for reading a study's headers. A group's own work has its input as the key."""
_TYPICAL_SERIES_FILES = 30  # the median of the training set
_FRAME_BYTES = 768 * 768 * 2  # a large study's, since it sets a reader's peak
# For arrays that `lock` has not measured: every file of an average study, in float32 at 384 px.
_UNMEASURED = InputSize(real_studies=0, mean_bytes=100_000_000, max_bytes=200_000_000, files=186)


def input_size(group: Group) -> InputSize:
    """Returns the bytes and files of one study's input, as declared or else as `kneec lock` measured them."""
    if not (slices := sum(group.input.slot_sizes)):
        return group.measured or _UNMEASURED
    size = slices * group.input.size**2
    return InputSize(real_studies=0, mean_bytes=size, max_bytes=size, files=slices)


def _copy_bytes(group: Group) -> int:
    """Returns the memory for the copies that readers and lanes make of array inputs.

    Volumes are negligible.
    """
    return 0 if group.input.slot_sizes else 2 * input_size(group).max_bytes


def reading_charges(group: Group, profile: Profile) -> Charges:
    """Returns a decode group's charges for reading headers, reading files and making its volume."""
    size = input_size(group)
    if timing := profile.inputs.get(input_key(group.input)):
        seconds, basis = timing.value, timing.basis
    else:
        per_group, per_slice = profile.read_seconds_per_group, profile.read_seconds_per_slice
        seconds = per_group.value + size.files * per_slice.value
        basis = least_reliable([per_group.basis, per_slice.basis]) if group.input.slot_sizes else "estimated"
    own = Charge(
        group.name,
        basis,
        reading_seconds=seconds,
        volume_bytes=size.max_bytes,
        frame_bytes=size.files * _FRAME_BYTES,
        copy_bytes=_copy_bytes(group),
        assumed_reading_seconds=assumed_reading_seconds(group.input),
    )
    shared = _shared_charges(group, profile.read_seconds_per_study, profile.read_seconds_per_file)
    return {group.input: own, **shared}


@lru_cache(256)
def _shared_charges(group: Group, per_study: Figure | None, per_file: Figure | None) -> Charges:
    charges: Charges = {}
    for keys, figure in (([HEADERS], per_study), (_typical_files(group), per_file)):
        if figure:
            charges |= dict.fromkeys(keys, Charge(group.name, figure.basis, reading_seconds=figure.value))
    return charges


def _typical_files(group: Group) -> Iterator[Hashable]:
    """Identifies the files that a recipe picks from a typical study.

    The nth slot of a plane is taken to be the same series in every built-in recipe. What a plug-in picks is
    unknown, so each of its slices is a file that only groups with the same code can share.
    """
    if not isinstance(settings := group.input, StackInput | SlotsInput):
        yield from (("file", input_key(settings), index) for index in range(input_size(group).files))
        return
    low, high = settings.span
    for slot, (plane, count) in enumerate(zip(settings.planes, settings.slot_sizes, strict=True)):
        series = settings.planes[:slot].count(plane)
        for pick in range(count):
            position = low + (high - low) * pick / max(count - 1, 1)
            yield "file", plane, series, round(position * (_TYPICAL_SERIES_FILES - 1))
