"""The pydantic models that define the keys of a spec file."""

from typing import Annotated, ClassVar, Literal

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
    """A list of families or other blends, with their weights and the reducer that combines them."""

    families: Annotated[
        Names | Annotated[Literal["all"], Tag("<text>")], by_shape("a list of names, or `all`")
    ] = Field(
        description="The families or blends to average, as in `families: [a, b]`, or `all` for the whole "
        "catalog."
    )
    reducer: ReducerName = Field(
        description="How to average them: `reducer: prob` for probabilities, `rank` for ranks or `logit` for "
        "logits."
    )
    fold_reducer: ReducerName | None = Field(
        None,
        description="Averages each family's members this way first, before `reducer` combines the families.",
    )
    weights: (
        Annotated[
            WeightsField | Annotated[Literal["per_member"], Tag("<text>")],
            by_shape("{name: number}, or `per_member`"),
        ]
        | None
    ) = Field(
        None,
        description="A relative weight for each of `families`, as in `weights: {a: 2, b: 1}`. By default "
        "they are equal.",
    )
    per_finding: Annotated[dict[str, FindingSources], MAY_BE_BLANK] = Field(
        {},
        description="Findings that use other families or weights, as in `per_finding: {ACL: [a], MCL: {a: "
        "1, b: 3}}`.",
    )


class SpecFile(BlendEntry):
    """A kneec spec: one ensemble."""

    mistaken_keys: ClassVar = {
        **dict.fromkeys(("inputs", "sources", "wheels", "references"), "it belongs in the catalog"),
        **dict.fromkeys(("checkpoints", "oof", "folds"), "it belongs inside a family of the catalog"),
        "findings": "it belongs inside a family of the catalog; to choose families by finding, "
        "use `per_finding`",
    }

    format: Literal[1] = 1
    name: Annotated[str, matches_pattern(SLUG, "a kernel name", SLUG_RULE)] | None = Field(
        None,
        description="The name of the kernel and of its build folder. The default comes from "
        "this file's name.",
    )
    catalog: PathText = Field("catalog.yaml", description="The path of the catalog, relative to this file.")
    blends: Annotated[dict[Name, BlendEntry], Field(max_length=MAX_ENTRIES), MAY_BE_BLANK] = Field(
        {}, description="Smaller ensembles, by name, each of which can be listed in `families` like a family."
    )
    windows: Annotated[dict[str, Count], MAY_BE_BLANK] = Field(
        {}, description="Window counts that replace the catalog's, by family, as in `windows: {a: 8}`."
    )
    members: Annotated[dict[str, MemberNumbers], MAY_BE_BLANK] = Field(
        {}, description="Runs only these members of a family, counted from 0, as in `members: {a: [0, 2]}`."
    )
    cap: Annotated[float, Field(strict=True, gt=0)] | None = Field(
        None,
        description="The most minutes that the run may be expected to take. The default is the competition's "
        "limit.",
    )
    trial: bool = Field(False, description="Set this to build the kernel even if it may not finish in time.")
    max_failed: Annotated[float, Field(strict=True, ge=0, lt=1)] = Field(
        0.01, description="The share of studies that may fail to be predicted before the run stops."
    )
    selected_on: str | None = Field(
        None,
        description="Written by `kneec select`, so that a score on the same studies can be marked as "
        "optimistic.",
    )
