"""What a spec file may say."""

from typing import Annotated, Literal

from pydantic import Field, Tag

from kneec.spec.values import (
    MAX_ENTRIES,
    MAY_BE_BLANK,
    Count,
    Name,
    PathText,
    by_shape,
    matches_pattern,
    one_of,
    schema_choices,
)
from kneec_runtime.plan import Frozen, reducer_names

SLUG = r"(?=.{5,50}$)[a-z0-9]+(-[a-z0-9]+)*"
SLUG_RULE = "use 5 to 50 lower-case letters, digits and single hyphens"

ReducerName = Annotated[str, one_of("reducer", reducer_names()), schema_choices(reducer_names())]
Names = Annotated[list[str], Tag("<list>")]
WeightsField = Annotated[dict[str, Annotated[float, Field(strict=True, ge=0)]], Tag("<mapping>")]
FindingSources = Annotated[Names | WeightsField, by_shape("[names] or {name: number}")]
MemberNumbers = Annotated[
    list[Annotated[int, Field(strict=True, ge=0)]], Field(min_length=1, max_length=MAX_ENTRIES)
]


class BlendEntry(Frozen):
    """Families and blends, and how they combine."""

    families: Annotated[
        Names | Annotated[Literal["all"], Tag("<text>")], by_shape("a list of names, or `all`")
    ] = Field(description="list catalog families or blends, as in `families: [a, b]`, or say `all`")
    reducer: ReducerName = Field(description="say how sources combine: `reducer: prob`, `rank` or `logit`")
    fold_reducer: ReducerName | None = Field(
        None, description="first reduces each family's members to one source"
    )
    weights: (
        Annotated[
            WeightsField | Annotated[Literal["per_member"], Tag("<text>")],
            by_shape("{name: number}, or `per_member`"),
        ]
        | None
    ) = Field(None, description="a relative weight for each entry of `families`; default: all equal")
    per_finding: Annotated[dict[str, FindingSources], MAY_BE_BLANK] = Field(
        {}, description="findings that have a roster of their own"
    )


class SpecFile(BlendEntry):
    """A kneec spec: one ensemble."""

    format: Literal[1] = 1
    name: Annotated[str, matches_pattern(SLUG, "a kernel name", SLUG_RULE)] | None = Field(
        None, description="the build folder and kernel slug; default: the file's stem"
    )
    catalog: PathText = Field("catalog.yaml", description="relative to this file")
    blends: Annotated[dict[Name, BlendEntry], Field(max_length=MAX_ENTRIES), MAY_BE_BLANK] = Field(
        {}, description="sub-ensembles, each usable as one source"
    )
    windows: Annotated[dict[str, Count], MAY_BE_BLANK] = Field(
        {}, description="window counts that replace the families' own"
    )
    members: Annotated[dict[str, MemberNumbers], MAY_BE_BLANK] = Field(
        {}, description="the members that run, counted from 0, of families that should not run all of theirs"
    )
    cap: Annotated[float, Field(strict=True, gt=0)] | None = Field(
        None, description="planned minutes allowed; default: the competition's limit"
    )
    trial: bool = Field(False, description="build even if the plan may not finish")
    max_failed: Annotated[float, Field(strict=True, ge=0, lt=1)] = Field(
        0.01, description="the share of studies that may go unpredicted"
    )
    selected_on: str | None = Field(
        None, description="left by `kneec select`, so that a score on the same studies is called fitted"
    )
