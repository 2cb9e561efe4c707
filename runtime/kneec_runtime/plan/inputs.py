"""The settings of each preprocessing recipe. Inputs with equal settings are decoded once, as one group."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AfterValidator, Field

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.code import Plugin

Plane = Literal["sagittal", "coronal", "axial"]
OlderRule = Literal["fallback", "order", "side", "undecodable"]

MAX_ARRAY_BYTES = 2 * 2**30
"""The size limit on one input's arrays for one study."""
FRAME_CACHE_BYTES = 384 * 2**20
"""The size of a reader's cache of decoded frames, which is enough for several groups at 640 × 1280."""


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("the first number of a span must be lower than the second")
    return span


Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Span = Annotated[tuple[Share, Share], AfterValidator(_ascending)]
SliceCount = Annotated[int, Field(strict=True, ge=1, le=512)]
Pixels = Annotated[int, Field(strict=True, ge=16, le=2048)]
Millimetres = Annotated[float, Field(strict=True, ge=1, le=1000)]


class RecipeSettings(Frozen):
    """The base class of recipe settings. Other code uses its properties instead of testing a recipe's name.

    A subclass also has the fields `recipe` and `size`, and has `planes` as a field or a property.
    """

    maskable_slots: ClassVar[bool]
    """Whether a head may take the slots separately, and mask those that are absent."""
    windows_per_slot: ClassVar[bool]
    """Whether windows are taken from each slot separately, rather than from all slices as one stack."""

    @property
    @abstractmethod
    def slot_sizes(self) -> tuple[int, ...]:
        """The number of slices in each slot. It is empty if the recipe returns arbitrary arrays."""

    @property
    def label(self) -> str:
        """The recipe's name as it is written in the catalog."""
        return str(vars(self)["recipe"])

    @property
    def details(self) -> tuple[str, ...]:
        """Phrases for the settings that a summary shows after the slice count and the size."""
        return ()


def _span_and_crop(span: tuple[float, float], crop_mm: float | None) -> tuple[str, ...]:
    return f"span {span[0]:g}-{span[1]:g}", f"{crop_mm:g} mm crop" if crop_mm else "no crop"


class StackInput(RecipeSettings):
    """Settings of the `stack` recipe, which picks five series by the series table and stacks their slices."""

    maskable_slots = False
    windows_per_slot = False

    recipe: Literal["stack"] = "stack"
    slices: Annotated[tuple[SliceCount, ...], Field(min_length=5, max_length=5)] = Field(
        description="The number of slices in each of the five slots."
    )
    span: Span = Field(description="The part of each series to take slices from, as in `span: [0.1, 0.9]`.")
    crop_mm: Millimetres = Field(description="The side of the central crop, in millimetres.")
    size: Pixels = Field(description="The side of each slice, in pixels.")

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        return self.slices

    @property
    def planes(self) -> tuple[Plane, ...]:
        return ("sagittal", "sagittal", "coronal", "coronal", "axial")

    @property
    def details(self) -> tuple[str, ...]:
        return _span_and_crop(self.span, self.crop_mm)


class Slot(Frozen):
    """The kind of series that fills a slot. A contrast flag that is not set matches any series."""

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


class SlotsInput(RecipeSettings):
    """Settings of the `slots` recipe, which picks series by their DICOM headers and mirrors right knees."""

    maskable_slots = True
    windows_per_slot = True

    recipe: Literal["slots"] = "slots"
    slices: SliceCount = Field(description="The number of slices in every slot.")
    span: Span = Field(description="The part of each series to take slices from, as in `span: [0.1, 0.9]`.")
    crop_mm: Millimetres | None = Field(
        description="The side of the central crop, in millimetres, or null for none."
    )
    size: Pixels = Field(description="The side of each slice, in pixels.")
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

    @property
    def details(self) -> tuple[str, ...]:
        return _span_and_crop(self.span, self.crop_mm)


class PluginInput(RecipeSettings):
    """Settings of a user's recipe that returns a volume. Its declared shape is used for pricing."""

    maskable_slots = True
    windows_per_slot = False

    recipe: Literal["plugin"] = "plugin"
    code: Plugin
    slices: tuple[int, ...]
    size: int
    planes: tuple[Plane, ...] = ()
    """The plane of each slot. It may be empty, unless a family uses the mirrored view."""

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        return self.slices

    @property
    def label(self) -> str:
        return f"{self.code.file}:{self.code.function}"


class ArraysInput(RecipeSettings):
    """Settings of a user's recipe that returns arbitrary arrays, whose size `kneec lock` measures."""

    maskable_slots = False
    windows_per_slot = False
    size: ClassVar[int] = 0
    planes: ClassVar[tuple[Plane, ...]] = ()

    recipe: Literal["arrays"] = "arrays"
    code: Plugin

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        return ()

    @property
    def label(self) -> str:
        return f"{self.code.file}:{self.code.function}"


class StepInput(RecipeSettings):
    """Settings of an input that a learned step computes from another input. Its `Group` holds the step.

    The three hashes cover everything that determines the arrays, so it can be compared like any other input.
    """

    maskable_slots = True
    windows_per_slot = False

    recipe: Literal["step"] = "step"
    step_input: str
    """The hash of the input that the step receives."""
    step_model: str
    step_weights: str
    slices: tuple[int, ...] = ()
    """The slices in each slot if the step returns a volume. Otherwise it is empty, and `size` is 0."""
    size: int = 0
    planes: tuple[Plane, ...] = ()

    @property
    def slot_sizes(self) -> tuple[int, ...]:
        return self.slices


BuiltinInput = StackInput | SlotsInput
Input = Annotated[BuiltinInput | PluginInput | ArraysInput | StepInput, Field(discriminator="recipe")]

BUILTIN_RECIPES: dict[str, type[RecipeSettings]] = {
    settings.model_fields["recipe"].default: settings for settings in get_args(BuiltinInput)
}
