"""A machine's timings and sizes, each with where it comes from."""

from typing import Annotated, Literal

from pydantic import Field

from kneec_runtime.plan import BuiltinModel, Family, Frozen, Input


class Figure(Frozen):
    value: Annotated[float, Field(strict=True, ge=0)]
    basis: Literal["measured", "estimated"]
    source: Annotated[str, Field(pattern=r"\S")]

    @property
    def measured(self) -> bool:
        return self.basis == "measured"


class Rate(Figure):
    """A figure that others are divided by."""

    value: Annotated[float, Field(strict=True, gt=0)]


class EncoderTiming(Rate):
    """Seconds an image on one lane, its share of windowing and of the head included."""

    compiled: bool = False
    load_seconds: Annotated[float, Field(strict=True, ge=0)] | None = None
    """For one member, reading its file included, in place of the two general figures."""


class Profile(Frozen):
    format: Literal[1] = 1
    name: str
    device: Literal["cuda", "cpu"]
    lanes: Annotated[int, Field(strict=True, ge=1)]
    readers: Annotated[int, Field(strict=True, ge=1)]
    slow_day: Rate

    start_seconds: Figure
    weights_mb_per_second: Rate
    load_seconds_per_member: Figure
    compile_seconds: Figure

    read_seconds_per_group: Figure
    read_seconds_per_slice: Figure
    reading_drag: Figure
    """The share of reading that slows the lanes although it runs beside them."""
    inputs: dict[str, Rate] = {}
    """Seconds a study, by `input_key`, in place of the two general figures."""

    gmac_per_second: Rate
    head_seconds: Figure
    encoders: dict[str, EncoderTiming] = {}
    """By `encoder_key`, in place of `gmac_per_second`."""

    aggregation_seconds: Figure
    aggregation_seconds_per_member: Figure

    host_gib: Rate
    gpu_gib: Figure
    lane_host_gib: Figure
    reader_host_gib: Figure
    lane_gpu_gib: Figure

    def compiles(self, family: Family) -> bool:
        timing = self.encoders.get(encoder_key(family))
        return timing is not None and timing.compiled


def encoder_key(family: Family) -> str:
    model = family.model
    if isinstance(model, BuiltinModel):
        return f"{model.encoder.partition('.')[0]}@{family.resolution}"
    return f"{model.code.file}:{model.code.function}{_options(model.code.options_json)}@{family.resolution}"


def input_key(settings: Input) -> str:
    return f"{settings.label}:{sum(settings.slot_sizes)}@{settings.size}"


def _options(options_json: str) -> str:
    return "" if options_json == "{}" else options_json
