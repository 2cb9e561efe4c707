"""What a catalog may say of an input."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from kneec.spec.model_schema import (
    INCLUDE,
    CheckpointField,
    ExtraFile,
    GlobPatterns,
    KeyPrefix,
    PluginOptions,
    PluginReference,
    PositiveSeconds,
)
from kneec.spec.values import Name
from kneec_runtime.plan import Frozen, Plane
from kneec_runtime.plan.inputs import BUILTIN_RECIPES, BuiltinInput, Pixels, SliceCount


class _OwnInputEntry(Frozen):
    slices: list[SliceCount] = Field(
        [], min_length=1, max_length=16, description="each slot's slice count; leave it out for any arrays"
    )
    size: Pixels | None = Field(None, description="the side of each slice; it goes with `slices`")
    planes: list[Plane] = Field([], description="each slot's plane; only the mirrored view needs them")
    options: PluginOptions = Field({}, description="passed to the function")
    include: GlobPatterns = Field([], description=INCLUDE)

    @model_validator(mode="after")
    def _whole_shape(self) -> Self:
        if bool(self.slices) != bool(self.size) or (self.planes and not self.slices):
            raise ValueError(
                "a volume needs both `slices` and `size`\n"
                "give both, or leave out `slices`, `size` and `planes` to return any arrays"
            )
        return self


class PluginInputEntry(_OwnInputEntry):
    """An input read by your own function."""

    recipe: PluginReference


def _only_checkpoint(typed: Any) -> Any:
    if isinstance(typed, list) and len(typed) == 1:
        typed = typed[0]
    if isinstance(typed, list) or "{fold}" in str(typed):
        raise ValueError(
            "a learned step has one checkpoint, because kneec cannot know how to combine several results\n"
            "list the others in `extra_files`, and combine them in your model"
        )
    return typed


class StepEntry(_OwnInputEntry):
    """An input that your own model makes from another input, once for each study."""

    origin: str = Field(alias="from", description="name the input that the model is given")
    model: PluginReference = Field(description="name the function that builds the model, as FILE.py:FUNCTION")
    source: str = Field(description="name the source that holds its checkpoint")
    checkpoints: Annotated[CheckpointField, BeforeValidator(_only_checkpoint)] = Field(
        description="name its one checkpoint"
    )
    rename: dict[str, str] = Field({}, description="saved key prefixes and what replaces each")
    ignore: list[KeyPrefix] = Field([], description="prefixes of saved keys that the model lacks")
    extra_files: dict[Name, ExtraFile] = Field({}, description="other files that `model` reads, by name")
    seconds_per_study: PositiveSeconds | None = Field(None, description="on one GPU")
    route: Literal["fp32", "autocast"] = Field("fp32", description="autocast is faster, but may move a crop")


def _kind(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return None
    if "recipe" not in entry and entry.keys() & {"from", "model"}:
        return "<step>"
    recipe = str(entry.get("recipe"))
    return "<plugin>" if ".py" in recipe else f"<{recipe}>" if recipe in BUILTIN_RECIPES else None


if TYPE_CHECKING:
    _TaggedInput = BuiltinInput | PluginInputEntry | StepEntry
else:
    _ENTRIES = BUILTIN_RECIPES | {"plugin": PluginInputEntry, "step": StepEntry}
    _TaggedInput = Union[*(Annotated[entry, Tag(f"<{name}>")] for name, entry in _ENTRIES.items())]

InputEntry = Annotated[
    _TaggedInput,
    Discriminator(
        _kind,
        custom_error_type="recipe",
        custom_error_message=(
            f"this input has no `recipe`\nchoose {', '.join(BUILTIN_RECIPES)} or FILE.py:FUNCTION"
        ),
    ),
]
