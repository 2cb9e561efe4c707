"""The settings of each recipe. Equal settings are one decode group."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from kneec_runtime.plan.base import Frozen, Plugin

Plane = Literal["sagittal", "coronal", "axial"]
OlderRule = Literal["fallback", "order", "side", "undecodable"]

FRAME_CACHE_BYTES = 384 * 2**20
"""A reader's decoded frames: enough for several groups at 640 × 1280. Past it, one may be decoded again."""


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("a span runs from its lower share to its higher one")
    return span


Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Span = Annotated[tuple[Share, Share], AfterValidator(_ascending)]
SliceCount = Annotated[int, Field(strict=True, ge=1, le=512)]
Pixels = Annotated[int, Field(strict=True, ge=16, le=2048)]
Millimetres = Annotated[float, Field(strict=True, ge=1, le=1000)]


class StackInput(Frozen):
    """Five slots, chosen by the series table, that form one stack."""

    recipe: Literal["stack"] = "stack"
    slices: Annotated[tuple[SliceCount, ...], Field(min_length=5, max_length=5)]
    span: Span
    crop_mm: Millimetres
    size: Pixels

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        return self.slices

    @property
    def planes(self) -> tuple[Plane, ...]:
        return ("sagittal", "sagittal", "coronal", "coronal", "axial")


class Slot(Frozen):
    """The kind of series that a slot takes. A contrast left out is not tested."""

    plane: Plane
    fluid: bool | None = None
    fat_suppressed: bool | None = None


_SIX_SLOTS: tuple[tuple[Plane, bool, bool], ...] = (
    ("sagittal", True, True),
    ("coronal", True, True),
    ("axial", True, True),
    ("sagittal", True, False),
    ("coronal", False, False),
    ("sagittal", False, False),
)


def _six_slots() -> tuple[Slot, ...]:
    return tuple(Slot(plane=plane, fluid=fluid, fat_suppressed=fat) for plane, fluid, fat in _SIX_SLOTS)


class SlotsInput(Frozen):
    """Slots of equal depth, chosen by the headers, with right knees mirrored."""

    recipe: Literal["slots"] = "slots"
    slices: SliceCount
    span: Span
    crop_mm: Millimetres | None
    size: Pixels
    slots: tuple[Slot, ...] = Field(default_factory=_six_slots, min_length=1, max_length=16)
    older_rules: Annotated[
        tuple[OlderRule, ...], AfterValidator(lambda rules: tuple(sorted(set(rules))))
    ] = ()

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        return (self.slices,) * len(self.slots)

    @property
    def planes(self) -> tuple[Plane, ...]:
        return tuple(slot.plane for slot in self.slots)


class PluginInput(Frozen):
    """A user's own recipe. It declares its shape, so that it can be priced and checked without running."""

    recipe: Literal["plugin"] = "plugin"
    code: Plugin
    slices: tuple[int, ...]
    size: int
    planes: tuple[Plane, ...] = ()
    """One for each slot, or none; the mirrored view needs them."""

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        return self.slices


Input = Annotated[StackInput | SlotsInput | PluginInput, Field(discriminator="recipe")]


class Group(Frozen):
    """One volume that is read for every study, whichever families use it."""

    name: str
    input: Input

    @property
    def volume_bytes(self) -> int:
        return sum(self.input.slot_sizes) * self.input.size**2
