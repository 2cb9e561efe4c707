"""Breaks a family's cost into charges. Work that families share has one key, and so is paid once."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from kneec.base.errors import InputError, nearest
from kneec.base.files import DATA
from kneec.spec.profile_schema import Profile, encoder_key, input_key
from kneec_runtime.plan import BuiltinModel, Compute, Family, Group, batch_size

# For the memory of a model that has a time but was never counted: ConvNeXt-base's size, roughly.
_UNCOUNTED = Compute(stage_gmac=(1.0,), stage_parameters=(90_000_000,), activation_values=50_000_000)
_HEAD_BYTES = 13_000_000  # token_attention, the largest
_FRAME_BYTES = 768 * 768 * 2  # a large study's, since it sets a reader's peak


@dataclass(frozen=True, slots=True)
class Charge:
    cause: str
    """The family or decode group."""
    measured: bool = False
    setup_seconds: float = 0
    reading_seconds: float = 0
    """A study, on one reader."""
    lane_seconds: float = 0
    """A study, on one lane."""
    images: float = 0
    """The whole encoder passes that `lane_seconds` stands for."""
    members: int = 0
    weight_bytes: float = 0
    """Held by each lane throughout."""
    working_bytes: float = 0
    """Held by a lane while this family runs."""
    file_bytes: float = 0
    volume_bytes: float = 0
    frame_bytes: float = 0
    """Held by a reader while it makes the volume."""


Charges = dict[Hashable, Charge]


def family_charges(family: Family, group: Group, profile: Profile) -> Charges:
    """Raises InputError for an encoder that cannot be priced."""
    compute = known_compute(family) or _uncounted(family, profile)
    if not sum(compute.stage_gmac) and not (
        family.seconds_per_study or encoder_key(family) in profile.encoders
    ):
        help = "set the family's `seconds_per_study`, or run `kneec calibrate`"
        raise InputError(f"cannot price {family.name}: `kneec lock` counted no compute in it", help=help)
    charges: Charges = {group.input: _reading(group, profile)}
    for key, charge in (
        *_loading(family, group, compute, profile),
        *_encoding(family, group, compute, profile),
    ):
        charges.setdefault(key, charge)
    return charges


def _reading(group: Group, profile: Profile) -> Charge:
    slices = sum(group.input.slot_sizes)
    if timing := profile.inputs.get(input_key(group.input)):
        seconds, measured = timing.value, timing.measured
    else:
        seconds = profile.read_seconds_per_group.value + slices * profile.read_seconds_per_slice.value
        measured = False
    volume, frames = group.volume_bytes, slices * _FRAME_BYTES
    return Charge(group.name, measured, reading_seconds=seconds, volume_bytes=volume, frame_bytes=frames)


def _loading(
    family: Family, group: Group, compute: Compute, profile: Profile
) -> Iterator[tuple[Hashable, Charge]]:
    encoder_bytes = 4 * sum(compute.stage_parameters)
    # A lane also holds tables that it computes, such as a position bias, which no file has.
    listed = _listed_size(family)
    saved_bytes = 4 * listed["saved_values"] if listed else encoder_bytes
    rate, load = profile.weights_mb_per_second, profile.load_seconds_per_member
    timing = profile.encoders.get(encoder_key(family))
    timed = timing if timing and timing.load_seconds is not None else None
    for member in family.members:
        for part in family.parts(member):
            heads_only = family.encoder_weights is not None and part is member.checkpoint
            size = part.size or (_HEAD_BYTES if heads_only else saved_bytes)
            seconds = 0 if timed else size / 1e6 / rate.value
            yield (part.mount.slug, part.file), Charge(family.name, rate.measured, seconds, file_bytes=size)
    count = len(family.members)
    batch = batch_size(family.resolution, cuda=profile.device == "cuda" or family.model.kind == "plugin")
    # In fp32, and on a GPU with a copy of the encoder, which is what redoing an overflowed batch takes.
    values = batch * compute.activation_values + family.images(group.input) * 3 * family.resolution**2
    yield (
        family.name,
        Charge(
            family.name,
            (timed or load).measured,
            setup_seconds=count * ((timed.load_seconds or 0) if timed else load.value),
            members=count,
            weight_bytes=count * _HEAD_BYTES,
            working_bytes=4 * values + (encoder_bytes if profile.device == "cuda" else 0),
        ),
    )
    if family.compiled:
        compiling = profile.compile_seconds
        yield ("compile", encoder_key(family)), Charge(family.name, compiling.measured, compiling.value)


def _encoding(
    family: Family, group: Group, compute: Compute, profile: Profile
) -> Iterator[tuple[Hashable, Charge]]:
    """A stage is held once for equal weights, and run once for equal weights on equal images."""
    timing = profile.encoders.get(encoder_key(family))
    gmac = sum(compute.stage_gmac)
    seconds_an_image = timing.value if timing else gmac / profile.gmac_per_second.value
    measured = family.seconds_per_study is None and timing is not None and timing.measured
    value_bytes = 2 if profile.device == "cuda" and has_half_weights(family) else 4
    images = family.images(group.input)
    for weights, stage_gmac, parameters in _stages(family, compute):
        yield ("weights", weights), Charge(family.name, weight_bytes=parameters * value_bytes)
        if family.seconds_per_study is None:
            passes = images * (stage_gmac / gmac if gmac else 1)
            charge = Charge(family.name, measured, lane_seconds=passes * seconds_an_image, images=passes)
            yield (family.images_key, weights), charge
    each = family.seconds_per_study or (0 if timing else profile.head_seconds.value)
    yield ("heads", family.name), Charge(family.name, lane_seconds=each * len(family.members))


def _stages(family: Family, compute: Compute) -> Iterator[tuple[Hashable, float, int]]:
    """The identity, compute and size of each stage of each member's encoder."""
    for member in family.members:
        if len(member.stages) == len(compute.stage_gmac):
            yield from zip(member.stages, compute.stage_gmac, compute.stage_parameters, strict=True)
        else:
            frozen = family.encoder_weights
            whole = (frozen.source, frozen.file, frozen.key, encoder_key(family)) if frozen else member.name
            yield whole, sum(compute.stage_gmac), sum(compute.stage_parameters)


@cache
def _listed() -> dict[str, Any]:
    return dict(json.loads((DATA / "encoders.json").read_bytes())["encoders"])


def _listed_size(family: Family) -> dict[str, Any] | None:
    return _listed().get(encoder_key(family).rpartition("@")[0])


def known_compute(family: Family) -> Compute | None:
    """What the lock counted, or else the listed size scaled to the family's resolution."""
    size = _listed_size(family)
    if family.compute or size is None:
        return family.compute
    area = (family.resolution / size["resolution"]) ** 2
    return Compute(
        stage_gmac=(size["gmac"] * area,),
        stage_parameters=(size["parameters"],),
        activation_values=round(size["activation_values"] * area),
    )


def has_half_weights(family: Family) -> bool:
    """Whether a GPU holds the encoder in fp16. One of which nothing is known is taken to stay in fp32."""
    if family.compute:
        return len(family.compute.stage_gmac) > 1
    size = _listed_size(family)
    return size is not None and size["stages"] > 1


def _uncounted(family: Family, profile: Profile) -> Compute:
    if family.seconds_per_study or encoder_key(family) in profile.encoders:
        return _UNCOUNTED
    help = "run `kneec lock` to count its compute, or set the family's `seconds_per_study`"
    if isinstance(family.model, BuiltinModel):
        near = nearest(family.model.encoder, _listed())
        help += f"; or did you mean {near!r}?" if near else ""
    name = encoder_key(family).rpartition("@")[0]
    raise InputError(f"cannot price {family.name}: nothing is known of the size of {name}", help=help)
