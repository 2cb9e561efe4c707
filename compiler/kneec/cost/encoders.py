"""Looks up an encoder's size and compute, and estimates its inference time for one image."""

import json
from functools import cache
from typing import Any

from kneec.base.errors import InputError, closest_match
from kneec.base.files import DATA
from kneec.spec.profile_schema import CostBasis, EncoderTiming, Profile, encoder_key, encoder_name
from kneec_runtime.plan import BuiltinModel, Compute, Family, Route
from kneec_runtime.plan.routes import EXPECTED_COMPILE_SPEEDUP

# A model that has a timing but no counted size is assumed to need about the memory of ConvNeXt-base.
_UNCOUNTED = Compute(stage_gmac=(1.0,), stage_parameters=(90_000_000,), activation_values=50_000_000)
_TYPICAL_TRAFFIC_PER_GMAC = 20_000_000  # values; the median of the listed encoders
# On a T4, competitors found fp32 1.7 to 2.4 times slower than fp16, and autocast often no slower.
_RELATIVE_GPU_TIME: dict[Route, float] = {
    "compiled": 1 / EXPECTED_COMPILE_SPEEDUP,
    "eager": 1,
    "autocast": 1,
    "fp32": 2.4,
}


@cache
def _listed_encoders() -> dict[str, Any]:
    return dict(json.loads((DATA / "encoders.json").read_bytes())["encoders"])


def listed_size(family: Family) -> dict[str, Any] | None:
    """Returns the entry of the family's encoder in the built-in `encoders.json`, or None if it has none."""
    return _listed_encoders().get(encoder_name(family))


def known_compute(family: Family) -> Compute | None:
    """Returns the family's compute as `kneec lock` counted it, or None if nothing is known of it.

    For an unlocked family, the entry in `encoders.json` is scaled to the family's resolution.
    """
    if study := family.measured:
        images = study.images or 1
        return Compute(
            stage_gmac=(study.gmac / images,),
            stage_parameters=(study.parameters,),
            activation_values=study.peak_values // images,
            stage_traffic=(study.traffic_values // images,),
        )
    size = listed_size(family)
    if family.compute or size is None:
        return family.compute
    area = (family.resolution / size["resolution"]) ** 2
    return Compute(
        stage_gmac=(size["gmac"] * area,),
        stage_parameters=(size["parameters"],),
        activation_values=round(size["activation_values"] * area),
        stage_traffic=(round(size["traffic_values"] * area),),
    )


def priced_compute(family: Family, profile: Profile) -> Compute:
    """Returns the compute by which the family is priced. Raises InputError if it cannot be priced."""
    compute = known_compute(family)
    if family.seconds_per_study or encoder_timing(family, profile):
        return compute or _UNCOUNTED
    if compute is None:
        help = "run `kneec lock` to count its compute, or set the family's `seconds_per_study`"
        if isinstance(family.model, BuiltinModel) and (
            near := closest_match(family.model.encoder, _listed_encoders())
        ):
            help += f"; or did you mean {near!r}?"
        name = encoder_name(family)
        raise InputError(f"cannot price {family.name}: the size of {name} is not known", help=help)
    if not sum(compute.stage_gmac) and not family.takes_arrays:
        help = "set the family's `seconds_per_study`, or run `kneec calibrate`"
        raise InputError(
            f"cannot price {family.name}: `kneec lock` counted no compute in its model", help=help
        )
    return compute


def has_half_weights(family: Family) -> bool:
    """Whether a GPU holds the encoder's weights in fp16. An unknown encoder is assumed to stay in fp32."""
    if family.route in ("autocast", "fp32"):
        return False
    if family.compute:
        return len(family.compute.stage_gmac) > 1
    size = listed_size(family)
    return size is not None and size["stages"] > 1


def encoder_timing(family: Family, profile: Profile) -> EncoderTiming | None:
    """Returns the profile's timing of the family's encoder, preferring one for its pinned route."""
    return profile.encoders.get(encoder_key(family, family.route)) or profile.encoders.get(
        encoder_key(family)
    )


def timed_route(timing: EncoderTiming | None) -> Route:
    """Returns the route on which a timing was taken. Without a timing or a route, that is eager fp16."""
    return (timing.route or ("compiled" if timing.compiled else "eager")) if timing else "eager"


def modelled_stage_seconds(family: Family, compute: Compute, profile: Profile) -> list[float]:
    """Estimates each encoder stage's seconds per image from its arithmetic and its memory traffic."""
    seconds = [gmac / profile.gmac_per_second.value for gmac in compute.stage_gmac]
    if profile.traffic_gb_per_second is None:
        return seconds
    size = listed_size(family)
    per_gmac = size["traffic_values"] / size["gmac"] if size else _TYPICAL_TRAFFIC_PER_GMAC
    traffic = compute.stage_traffic or [gmac * per_gmac for gmac in compute.stage_gmac]
    values_per_second = profile.traffic_gb_per_second.value * 1e9 / 2
    return [time + values / values_per_second for time, values in zip(seconds, traffic, strict=True)]


def seconds_per_image(family: Family, modelled: float, profile: Profile) -> tuple[float, CostBasis]:
    """Returns the whole encoder's seconds per image, and the basis of that figure.

    `modelled` is used if the profile has no timing. A pinned route that is slower than the timed one adds
    time, but a faster one takes none off.
    """
    timing = encoder_timing(family, profile)
    seconds = timing.value if timing else modelled
    if family.route is None or family.route == timed_route(timing):
        return seconds, timing.basis if timing else "estimated"
    slowdown = _RELATIVE_GPU_TIME[family.route] / _RELATIVE_GPU_TIME[timed_route(timing)]
    return seconds * (max(slowdown, 1) if profile.device == "cuda" else 1), "estimated"
