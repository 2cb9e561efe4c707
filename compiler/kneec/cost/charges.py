"""Breaks a family's cost into charges. To price new work, yield a Charge under a key that identifies it."""

from collections.abc import Hashable, Iterable, Iterator

from kneec.cost.encoders import (
    encoder_timing,
    has_half_weights,
    listed_size,
    modelled_stage_seconds,
    priced_compute,
    seconds_per_image,
    timed_route,
)
from kneec.cost.reading import input_size, reading_charges
from kneec.cost.sharing import Charge, Charges, Compilation
from kneec.spec.profile_schema import Profile, encoder_key
from kneec_runtime.plan import BuiltinModel, Compute, Family, Group
from kneec_runtime.plan.host import assumed_lane_seconds
from kneec_runtime.plan.routes import KEPT_BYTES_LIMIT, even_batch_size, padded_images

_HEAD_BYTES = 13_000_000  # token_attention, the largest
_KeyedCharges = Iterator[tuple[Hashable, Charge]]


def family_charges(family: Family, group: Group, profile: Profile) -> Charges:
    """Returns the charges for all of a family's work, shared or not. Raises InputError if it has no price."""
    if group.step and group.origin:
        charges = family_charges(group.step, group.origin, profile)
        charges[group.input] = Charge(group.name, volume_bytes=input_size(group).max_bytes)
    else:
        charges = reading_charges(group, profile)
    compute = priced_compute(family, profile)
    for part in (_loading, _encoding):
        for key, charge in part(family, group, compute, profile):
            charges.setdefault(key, charge)
    return charges


def _loading(family: Family, group: Group, compute: Compute, profile: Profile) -> _KeyedCharges:
    """Yields the charges for reading the family's checkpoints and for the memory that its members need."""
    encoder_bytes = 4 * sum(compute.stage_parameters)
    # A lane also holds tables that it computes, such as a position bias, which no file has.
    listed = listed_size(family)
    saved_bytes = 4 * listed["saved_values"] if listed else encoder_bytes
    rate, load = profile.weights_mb_per_second, profile.load_seconds_per_member
    timing = encoder_timing(family, profile)
    timed = timing if timing and timing.load_seconds is not None else None
    for member in family.members:
        for part in family.parts(member):
            heads_only = family.encoder_weights is not None and part is member.checkpoint
            size = part.size or (_HEAD_BYTES if heads_only else saved_bytes)
            seconds = 0 if timed else size / 1e6 / rate.value
            charge = Charge(family.name, rate.basis, setup_seconds=seconds, file_bytes=size)
            yield (part.mount.slug, part.file), charge
    count = len(family.members)
    # `lock` counts a plug-in's activations in a GPU's batches, whatever the device.
    batch = even_batch_size(
        family, group.input, cuda=profile.device == "cuda" or family.model.kind == "plugin"
    )
    # Sized for the worst case: a batch that overflowed is run again in fp32, on a GPU with a copy of the
    # encoder.
    values = batch * compute.activation_values + family.images(group.input) * 3 * family.resolution**2
    if study := family.measured:
        values = study.peak_values
    # Where members part ways, the last output that they share is kept for all of a study's images.
    firsts, wholes = ({member.stages[:depth] for member in family.members} for depth in (1, None))
    if len(firsts) < len(wholes):
        values += min(family.images(group.input) * compute.activation_values, KEPT_BYTES_LIMIT // 4)
    yield (
        family.name,
        Charge(
            family.name,
            (timed or load).basis,
            setup_seconds=count * ((timed.load_seconds or 0) if timed else load.value),
            members=count,
            assumed_lane_seconds=assumed_lane_seconds(family, group.input),
            weight_bytes=count * _HEAD_BYTES,
            working_bytes=4 * values + (encoder_bytes if profile.device == "cuda" else 0),
        ),
    )


def _encoding(family: Family, group: Group, compute: Compute, profile: Profile) -> _KeyedCharges:
    """Yields the charges for inference.

    Stages with equal weights are stored once, and run once on equal images.
    """
    name, cuda = family.name, profile.device == "cuda"
    compilation, is_certain = _compilation(family, group, profile)
    if compilation and is_certain:
        yield compilation.key, Charge(name, compilation.basis, setup_seconds=compilation.seconds)
        compilation = None

    stage_seconds = modelled_stage_seconds(family, compute, profile)
    seconds, basis = seconds_per_image(family, sum(stage_seconds), profile)
    images = padded_images(family, group.input, cuda=cuda)
    inputs = (family.images_key, family.route)
    for identities, share, weight_bytes in _stages(family, compute, stage_seconds, cuda=cuda):
        held, passes = Charge(name, weight_bytes=weight_bytes), images * share
        run = Charge(name, basis, compilation, lane_seconds=passes * seconds, images=passes)
        for weights in identities:
            yield ("weights", weights, family.route), held
            if family.seconds_per_study is None:
                yield (inputs, weights), run
    each = family.declared_seconds or (0 if encoder_timing(family, profile) else profile.head_seconds.value)
    if family.seconds_per_study and family.window_counts:
        each *= family.encoded_windows / family.windows
    yield ("heads", name), Charge(name, "estimated", compilation, lane_seconds=each * len(family.members))


def _compilation(family: Family, group: Group, profile: Profile) -> tuple[Compilation | None, bool]:
    """Returns the compilation that the family may need, and whether it is charged even for a small run.

    It is always charged if the route is pinned to `compiled`, or if the profile's timing was taken after
    compiling.
    """
    timing, cuda = encoder_timing(family, profile), profile.device == "cuda"
    route = family.pinned_route
    is_certain = (route or timed_route(timing)) == "compiled"
    has_encoder = isinstance(family.model, BuiltinModel) or family.found_encoders
    if not (is_certain or (route is None and cuda and has_encoder)):
        return None, False
    key = ("compile", encoder_key(family), even_batch_size(family, group.input, cuda=cuda))
    if timing and timing.compile_seconds is not None:
        return Compilation(key, timing.compile_seconds, timing.basis), is_certain
    return Compilation(key, profile.compile_seconds.value, profile.compile_seconds.basis), is_certain


def _stages(
    family: Family, compute: Compute, seconds: list[float], *, cuda: bool
) -> Iterator[tuple[Iterable[Hashable], float, int]]:
    """Yields each encoder stage's identity in every member, its share of the time, and its bytes."""
    value_bytes = 2 if cuda and has_half_weights(family) else 4
    sizes = [value_bytes * parameters for parameters in compute.stage_parameters]
    total = sum(seconds)
    shares = [time / total if total else 1 / len(seconds) for time in seconds]
    if found := family.found_encoders:
        # The whole module stays in fp32, beside the rewritten copies of its encoders.
        padding = found.padding if cuda and family.takes_arrays else 1
        shares = [*(share * padding for share in found.stage_shares), max(1 - sum(found.stage_shares), 0)]
        sizes = [*((2 if cuda else 4) * parameters for parameters in found.stage_parameters), *sizes]
    if staged := [member.stages for member in family.members if len(member.stages) == len(shares)]:
        yield from zip(zip(*staged, strict=True), shares, sizes, strict=True)
    if whole := [member.name for member in family.members if len(member.stages) != len(shares)]:
        frozen = family.encoder_weights
        identities = [(frozen.source, frozen.file, frozen.key, encoder_key(family))] if frozen else whole
        yield identities, 1, sum(sizes)
