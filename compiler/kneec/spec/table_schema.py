"""The pydantic models for the tables that a catalog names: OOF predictions and reference labels."""

from typing import Annotated, Literal

from pydantic import Field, Tag

from kneec.spec.values import (
    MAX_ENTRIES,
    PathText,
    by_shape,
)
from kneec_runtime.plan import Frozen

FindingColumns = Annotated[
    Annotated[str, Field(min_length=1), Tag("<text>")]
    | Annotated[list[str], Field(min_length=1, max_length=MAX_ENTRIES), Tag("<list>")],
    by_shape('a pattern such as "pred_{finding}", the name of an array, or a list of columns'),
]

_COLUMNS = (
    "The columns to read: a pattern such as `pred_{finding}`, the name of an array in an NPZ file, "
    "or a list of column names."
)


class OofEntry(Frozen):
    """A family's table of out-of-fold predictions, and how to read it."""

    file: PathText = Field(description="The table's path. Write {fold} in it if each fold has its own file.")
    columns: FindingColumns | None = Field(None, description=_COLUMNS)
    logits: bool = Field(
        False, strict=True, description="Set this if the values are logits rather than probabilities."
    )


OofField = Annotated[
    Annotated[PathText, Tag("<text>")] | Annotated[OofEntry, Tag("<mapping>")],
    by_shape("a file name or {file, columns, logits}"),
]


class ReferenceEntry(Frozen):
    """A table of labels to score against, and how to read it."""

    file: PathText = Field(description="The path of the table of labels.")
    unmentioned: Literal["skip", "negative", "positive"] = Field(
        "skip", description="How to count a label of exactly 0.5, which means that the report does not say."
    )
    columns: FindingColumns | None = Field(None, description=_COLUMNS)


ReferenceField = Annotated[
    Annotated[PathText, Tag("<text>")] | Annotated[ReferenceEntry, Tag("<mapping>")],
    by_shape("a file name or {file, unmentioned, columns}"),
]
