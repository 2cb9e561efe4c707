"""The catalog's types for plug-ins and checkpoints, which both families and inputs use."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, Tag

from kneec.spec.values import MAX_ENTRIES, Count, PathText, SourceFile, by_shape, matches_pattern
from kneec_runtime.plan import Frozen

PluginReference = Annotated[
    str,
    matches_pattern(
        r"[^\0-\x1f]+\.py:\w+",
        "a Python file and a function in it",
        "write FILE.py:FUNCTION, as in my_net.py:build",
    ),
]
KeyPrefix = Annotated[str, Field(min_length=1)]
PositiveSeconds = Annotated[float, Field(strict=True, gt=0)]
Fold = Annotated[int, Field(strict=True, ge=0)]
PluginOptions = dict[str, JsonValue]
GlobPatterns = Annotated[
    list[PathText],
    BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed),
    Field(max_length=200),
]
INCLUDE = "Files that your code needs but does not import, as in `include: [team/configs/*.yaml]`."


class CheckpointEntry(Frozen):
    """One member's checkpoint."""

    file: SourceFile = Field(description="The checkpoint's path inside its source.")
    key: str | None = Field(
        None, description="The dotted path to the state dictionary inside the file, such as `model.ema`."
    )
    fold: Fold | None = Field(None, description="The fold that this checkpoint was not trained on.")


FileName = Annotated[SourceFile, Tag("<text>")]
CheckpointField = Annotated[
    FileName | Annotated[CheckpointEntry, Tag("<mapping>")], by_shape("a file name or {file, key, fold}")
]


class ExtraFileEntry(Frozen):
    """A file, other than the checkpoint, that a plug-in model reads."""

    file: SourceFile = Field(description="The file's path inside its source.")
    source: str | None = Field(
        None, description="The source that holds the file. The default is the family's."
    )


ExtraFile = Annotated[
    FileName | Annotated[ExtraFileEntry, Tag("<mapping>")], by_shape("a file name or {file, source}")
]


class ManifestEntry(Frozen):
    """A JSON file in the source that lists the family's checkpoints."""

    manifest: SourceFile = Field(description="A JSON file in the source that lists the checkpoints.")
    count: Count = Field(
        description="How many checkpoints the manifest lists, so that they can be priced before it is read."
    )


class EncoderWeightsEntry(Frozen):
    """The weights of one frozen encoder that all the family's heads share."""

    source: str = Field(description="The source that holds the encoder's weights.")
    file: SourceFile = Field(description="The file's path inside that source.")
    key: str | None = Field(None, description="The dotted path to the state dictionary inside the file.")


def _checkpoints_shape(value: Any) -> str | None:
    if isinstance(value, dict):
        return "<manifest>" if value.keys() & {"manifest", "count"} else "<mapping>"
    return "<text>" if isinstance(value, str) else "<list>" if isinstance(value, list) else None


CheckpointsField = Annotated[
    FileName
    | Annotated[list[CheckpointField], Field(min_length=1, max_length=MAX_ENTRIES), Tag("<list>")]
    | Annotated[CheckpointEntry, Tag("<mapping>")]
    | Annotated[ManifestEntry, Tag("<manifest>")],
    Discriminator(
        _checkpoints_shape,
        custom_error_type="shape",
        custom_error_message="a file name, {file, key}, a list of these, or {manifest, count}",
    ),
]
