"""The pydantic models that define an entry of a catalog's `inputs`."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, Union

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
from kneec_runtime.plan import Frozen, Plane, Route
from kneec_runtime.plan.inputs import BUILTIN_RECIPES, BuiltinInput, Pixels, SliceCount


class _OwnInputEntry(Frozen):
    """The keys that plug-in recipes and learned steps have in common."""

    slices: list[SliceCount] = Field(
        [],
        min_length=1,
        max_length=16,
        description="The number of slices in each slot. Leave it out if your function returns arrays of its "
        "own shape.",
    )
    size: Pixels | None = Field(
        None, description="The side of each slice, in pixels. Give it together with `slices`."
    )
    planes: list[Plane] = Field([], description="The plane of each slot. Only the mirrored view needs it.")
    options: PluginOptions = Field(
        {}, description="Settings that are passed to your function, as in `options: {crop: 160}`."
    )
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

    mistaken_keys: ClassVar = dict.fromkeys(
        ("from", "model", "source", "checkpoints"),
        "an input has either a `recipe`, or else `from`, `model`, `source` and `checkpoints`",
    )

    recipe: PluginReference = Field(description="The function that reads a study, as FILE.py:FUNCTION.")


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

    origin: str = Field(
        alias="from",
        description="The name of the input that this model is given. To read DICOM files instead, use "
        "`recipe` rather than `model`.",
    )
    model: PluginReference = Field(description="The function that builds the model, as FILE.py:FUNCTION.")
    source: str = Field(description="The name of the entry under `sources` that holds the checkpoint.")
    checkpoints: Annotated[CheckpointField, BeforeValidator(_only_checkpoint)] = Field(
        description="The model's one checkpoint file, inside its source."
    )
    rename: dict[str, str] = Field(
        {},
        description="Key prefixes in the checkpoint, each with the prefix that replaces it, as in `rename: "
        "{net.: model.}`.",
    )
    ignore: list[KeyPrefix] = Field([], description="Prefixes of keys in the checkpoint to ignore.")
    extra_files: dict[Name, ExtraFile] = Field(
        {},
        description="Other files that your `model` reads from `context.extra_files`, as in `{stats: "
        "stats.json}`.",
    )
    seconds_per_study: PositiveSeconds | None = Field(
        None, description="How long the model takes for a study on one GPU."
    )
    route: Route = Field(
        "fp32", description="The precision to run in. `autocast` is faster, but may move a crop slightly."
    )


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
            "this input has no `recipe`\n"
            f"write {{recipe: FILE.py:FUNCTION}}, or use the recipe {' or '.join(BUILTIN_RECIPES)}"
        ),
    ),
]
