"""The pydantic models of a profile, which holds the timings and memory sizes of one machine."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from kneec_runtime.plan import (
    ArraysInput,
    BuiltinModel,
    Family,
    Frozen,
    Input,
    Plugin,
    PluginInput,
    Route,
    digest,
)
from kneec_runtime.plan.accelerator import DEFAULT_ACCELERATOR, Accelerator

CostBasis = Literal["measured", "published", "estimated"]
"""Where a figure comes from, from the most to the least reliable.

measured:  the user's own calibration.
published: another person's timing of their own code on the same kind of machine.
estimated: a model or a guess.
"""
NonNegativeSeconds = Annotated[float, Field(strict=True, ge=0)]
PositiveCount = Annotated[int, Field(strict=True, ge=1)]

# Version 0.1.0 labelled these built-in figures `measured`, and calibration copied them into users' profiles.
_COPIED_SOURCES = (
    "the same code took 5.6 to 7.5 s a study in three full runs (TianK003/RSNA-KneeMRI-kaggle-competition)",
    "cold imports took 21 to 59 s (claverru/knee-abnormality); this is the middle",
    "attached weights came at 10 to 35 MB/s when cold (justweb-s/rsna-knee-efficiency)",
    "72% of the 2.03 s of loading a cold study went on headers (claverru/knee-abnormality)",
    "42.9 windows a second on one T4, in one competitor's log; it may include decoding",
    "Kaggle's machine has about 30 GB",
    "a T4 on Kaggle shows 15 GiB",
)


class Figure(Frozen):
    """One number in a profile, with its basis and a note on where it came from."""

    value: Annotated[float, Field(strict=True, ge=0)]
    basis: CostBasis
    source: Annotated[str, Field(pattern=r"\S")]

    @model_validator(mode="before")
    @classmethod
    def _relabel_copied_figure(cls, data: Any) -> Any:
        if (
            isinstance(data, dict)
            and data.get("basis") == "measured"
            and data.get("source") in _COPIED_SOURCES
        ):
            return data | {"basis": "published"}
        return data


class Rate(Figure):
    """A figure that must be above zero, because the cost model divides by it."""

    value: Annotated[float, Field(strict=True, gt=0)]


class EncoderTiming(Rate):
    """An encoder's seconds per image on one lane, including the windowing and the head."""

    compiled: bool = False
    """Pins the compiled route for every family with this encoder, unless the catalog pins another."""
    load_seconds: NonNegativeSeconds | None = None
    """The time to read and load one member. It replaces the profile's two general loading figures."""
    route: Route | None = None
    """The route that was timed. It is recorded for pricing, and pins nothing."""
    compile_seconds: NonNegativeSeconds | None = None
    """The time to compile this encoder. It replaces the profile's general figure."""


class Profile(Frozen):
    """The timings and memory sizes of one machine, from which the cost model prices a plan."""

    format: Literal[1] = 1
    name: str
    accelerator: Accelerator | None
    """The Kaggle machine that the figures are for, or None if they are for another computer."""
    device: Literal["cuda", "cpu"]
    lanes: PositiveCount
    readers: PositiveCount
    """How many readers can work at once at the rates below."""
    cores: PositiveCount | None = None
    """Bounds the number of readers that a kernel starts, and so their memory. By default, `readers`."""
    slow_day: Rate

    start_seconds: Figure
    weights_mb_per_second: Rate
    load_seconds_per_member: Figure
    compile_seconds: Figure

    read_seconds_per_study: Figure | None = None
    """Listing a study and reading its headers, which is done once for all groups."""
    read_seconds_per_file: Figure | None = None
    """Fetching one file's pixels, which is done once however many groups use them."""
    read_seconds_per_group: Figure
    read_seconds_per_slice: Figure
    reading_drag: Figure
    """The share of reading that slows the lanes although it runs beside them."""
    inputs: dict[str, Rate] = {}
    """Timed inputs' seconds per study, by `input_key`. They replace the per-group and per-slice figures."""

    gmac_per_second: Rate
    traffic_gb_per_second: Rate | None = None
    """An encoder's memory traffic, at two bytes a value. Without it, only arithmetic is priced."""
    head_seconds: Figure
    encoders: dict[str, EncoderTiming] = {}
    """Timed encoders, by `encoder_key`. They replace the three figures above."""

    aggregation_seconds: Figure
    aggregation_seconds_per_member: Figure

    host_gib: Rate
    gpu_gib: Figure
    lane_host_gib: Figure
    reader_host_gib: Figure
    lane_gpu_gib: Figure

    @model_validator(mode="before")
    @classmethod
    def _infer_accelerator(cls, data: Any) -> Any:
        """Gives a profile without `accelerator` the default one, unless its other fields rule that out."""
        if not isinstance(data, dict) or "accelerator" in data:
            return data
        default, name = DEFAULT_ACCELERATOR, str(data.get("name"))
        other_card = re.fullmatch(r"\d+ x .*, \d+ cores", name) and not is_machine_of(name, default)
        matches = data.get("device") == "cuda" and data.get("lanes") in range(default.gpus + 1)
        return data | {"accelerator": default if matches and not other_card else None}

    @model_validator(mode="after")
    def _check_lanes(self) -> Self:
        if self.accelerator and (self.device != "cuda" or self.lanes > self.accelerator.gpus):
            raise ValueError(
                f"a kernel runs one lane on each GPU of the `accelerator`, so this profile needs "
                f"`device: cuda` and at most `lanes: {self.accelerator.gpus}`"
            )
        return self

    def compiles(self, family: Family) -> bool:
        """Whether the profile says to run this family's encoder with torch.compile."""
        timing = self.encoders.get(encoder_key(family))
        return timing is not None and timing.compiled


def machine_name(lanes: int, card: str, cores: int) -> str:
    """Returns the name that calibration gives to a profile, such as "2 x Tesla T4, 4 cores"."""
    return f"{lanes} x {card}, {cores} cores"


def is_machine_of(name: str, accelerator: Accelerator) -> bool:
    """Whether the machine with this `machine_name` has the accelerator's GPUs."""
    return name.startswith(f"{accelerator.gpus} x {accelerator.card},")


def encoder_name(family: Family) -> str:
    """Returns the timm architecture without its pretrained tag, or the plug-in's `FILE:FUNCTION`."""
    model = family.model
    if isinstance(model, BuiltinModel):
        return model.encoder.partition(".")[0]
    return f"{model.code.file}:{model.code.function}"


def encoder_key(family: Family, route: Route | None = None) -> str:
    """Returns the key of a family's timing in `Profile.encoders`.

    Pass `route` for the timing of a pinned route.
    """
    code = "" if isinstance(family.model, BuiltinModel) else _code_key(family.model.code)
    size = str(family.resolution)
    if family.takes_arrays:  # Its time depends on what the input gives it, which only the lock has seen.
        size = f"{family.group}:{family.measured.gmac:g}" if family.measured else family.group
    return f"{encoder_name(family)}{code}@{size}{f'/{route}' if route else ''}"


def input_key(settings: Input) -> str:
    """Returns the key of an input's timing in `Profile.inputs`."""
    if isinstance(settings, ArraysInput):
        return f"{settings.label}{_code_key(settings.code)}"
    code = _code_key(settings.code) if isinstance(settings, PluginInput) else ""
    return f"{settings.label}{code}:{sum(settings.slot_sizes)}@{settings.size}"


def _code_key(code: Plugin) -> str:
    return f"#{digest(code.fingerprint + code.options_json)[:12]}"
