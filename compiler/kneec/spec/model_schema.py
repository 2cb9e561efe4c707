"""The catalog's values for code and checkpoints, which families and inputs both take."""

from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue, Tag

from kneec.spec.values import PathText, SourceFile, by_shape, matches_pattern
from kneec_runtime.plan import Frozen

PluginReference = Annotated[
    str, matches_pattern(r"[^\0-\x1f]+\.py:\w+", "a plug-in", "write FILE.py:FUNCTION")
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
INCLUDE = "files that the code needs and that no import statement names, such as team/configs/*.yaml"


class CheckpointEntry(Frozen):
    file: SourceFile
    key: str | None = Field(None, description="a dotted path to the state dictionary inside the file")
    fold: Fold | None = Field(None, description="the fold that this member held out")


FileName = Annotated[SourceFile, Tag("<text>")]
CheckpointField = Annotated[
    FileName | Annotated[CheckpointEntry, Tag("<mapping>")], by_shape("a file name or {file, key, fold}")
]


class ExtraFileEntry(Frozen):
    file: SourceFile
    source: str | None = Field(None, description="default: the family's")


ExtraFile = Annotated[
    FileName | Annotated[ExtraFileEntry, Tag("<mapping>")], by_shape("a file name or {file, source}")
]
