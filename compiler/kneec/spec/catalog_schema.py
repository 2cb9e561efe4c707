"""What a catalog file may say."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from kneec.spec.input_schema import InputEntry
from kneec.spec.model_schema import (
    INCLUDE,
    CheckpointEntry,
    CheckpointField,
    ExtraFile,
    FileName,
    GlobPatterns,
    KeyPrefix,
    PluginOptions,
    PluginReference,
    PositiveSeconds,
)
from kneec.spec.values import (
    MAX_ENTRIES,
    MAY_BE_BLANK,
    Count,
    Name,
    PathText,
    SourceFile,
    by_shape,
    matches_pattern,
    one_of,
    schema_choices,
)
from kneec_runtime.plan import Frozen, head_feeds
from kneec_runtime.plan.families import Features, Pooling, Route, View
from kneec_runtime.plan.inputs import Pixels

_WORD = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
Owner = Annotated[str, matches_pattern(_WORD, "a Kaggle user name", "use the name in your profile's address")]
KaggleReference = Annotated[
    str, matches_pattern(rf"({_WORD}/)?{_WORD}", "a Kaggle reference", "write OWNER/SLUG, or SLUG")
]
ModelReference = Annotated[
    str,
    matches_pattern(
        rf"({_WORD}/){{3,4}}[0-9]+", "a Kaggle model", "write OWNER/MODEL/FRAMEWORK/VARIATION/VERSION"
    ),
]
EncoderName = Annotated[str, matches_pattern(_WORD, "a timm name", "write a name such as resnet18")]
HeadName = Annotated[str, one_of("head", head_feeds()), schema_choices(head_feeds())]


class SourceEntry(Frozen):
    """Where checkpoints are."""

    local: PathText | None = Field(None, description="a folder; alone, `push` uploads it, else it is a copy")
    dataset: KaggleReference | None = None
    model: ModelReference | None = None
    kernel: KaggleReference | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        remote = [place for place in (self.dataset, self.model, self.kernel) if place]
        if len(remote) > 1 or not (remote or self.local):
            raise ValueError(
                "a source needs one place\ngive `local`, one of dataset, model and kernel, or both"
            )
        return self


class ManifestEntry(Frozen):
    manifest: SourceFile
    count: Count = Field(description="say how many members it lists, so that they can be priced without it")


class EncoderWeightsEntry(Frozen):
    source: str
    file: SourceFile
    key: str | None = None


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
        custom_error_message="expected a file name, {file, key}, a list of these, or {manifest, count}",
    ),
]


FindingColumns = Annotated[
    Annotated[str, Field(min_length=1), Tag("<text>")]
    | Annotated[list[str], Field(min_length=1, max_length=MAX_ENTRIES), Tag("<list>")],
    by_shape('a pattern such as "pred_{finding}", the name of an array, or a list of columns'),
]
_COLUMNS = 'a pattern such as "pred_{finding}", an NPZ array\'s name, or a list of the columns'


class OofEntry(Frozen):
    """A family's table of out-of-fold predictions, and how to read it."""

    file: PathText = Field(description="one table, or a pattern with {fold}")
    columns: FindingColumns | None = Field(None, description=_COLUMNS)
    logits: bool = Field(False, strict=True, description="the values are logits, not probabilities")


OofField = Annotated[
    Annotated[PathText, Tag("<text>")] | Annotated[OofEntry, Tag("<mapping>")],
    by_shape("a file name or {file, columns, logits}"),
]


class FamilyEntry(Frozen):
    """Models that share an input and an architecture. With only `oof`, it can be scored but not built."""

    like: str | None = Field(None, description="copies every key but `oof` from another family")
    input: str | None = None
    encoder: EncoderName | None = Field(None, description="any timm name")
    head: HeadName | None = None
    features: Features = Field("cls_mean", description="slot_attention: what a transformer's feature joins")
    slot_prior: bool = Field(False, description="slot_attention: the checkpoints hold `head.slot_prior`")
    model: PluginReference | None = Field(
        None, description="your own model, in place of `encoder` and `head`"
    )
    options: PluginOptions = Field({}, description="passed to `model`")
    include: GlobPatterns = Field([], description=INCLUDE)
    resolution: Pixels | None = Field(None, description="default: the input's size")
    windows: Count | None = Field(None, description="default: all that the input has")
    view: View = "plain"
    findings: Annotated[list[str], Field(min_length=1, max_length=MAX_ENTRIES)] | None = Field(
        None, description="the model's outputs, in their order; default: all the competition's findings"
    )
    pooling: dict[str, Pooling] = Field({}, description="slot_attention: by finding, over windows")
    source: str | None = None
    checkpoints: CheckpointsField | None = None
    folds: Annotated[int, Field(strict=True, ge=1, le=100)] | None = Field(
        None, description="how many values `{fold}` takes, from 0"
    )
    encoder_weights: EncoderWeightsEntry | None = Field(None, description="one frozen encoder for all heads")
    rename: dict[str, str] = Field({}, description="saved key prefixes and what replaces each")
    ignore: list[KeyPrefix] = Field(
        [], description="prefixes of saved keys that the model lacks, or of saved settings that do not apply"
    )
    extra_files: dict[Name, ExtraFile] = Field(
        {}, description="other files that `model` reads, by their names in `context.extra_files`"
    )
    seconds_per_study: PositiveSeconds | None = Field(
        None, description="one member on one GPU, at the family's own window count"
    )
    route: Route | None = Field(None, description="pins how the encoder runs; default: the fastest sound way")
    oof: OofField | None = Field(None, description="one table, or a pattern with {fold}")
    trained_on: PathText | None = Field(None, description="the split behind the fold numbers")


class ReferenceEntry(Frozen):
    file: PathText
    unmentioned: Literal["skip", "negative", "positive"] = Field("skip", description="a label of exactly 0.5")
    columns: FindingColumns | None = Field(None, description=_COLUMNS)


ReferenceField = Annotated[
    Annotated[PathText, Tag("<text>")] | Annotated[ReferenceEntry, Tag("<mapping>")],
    by_shape("a file name or {file, unmentioned, columns}"),
]


class CatalogFile(Frozen):
    """A kneec catalog: the families that specs choose from. Paths are relative to this file."""

    format: Literal[1] = 1
    owner: Owner | None = Field(None, description="your Kaggle name; `push` fills it in from the account")
    competition: PathText | None = Field(None, description="replaces the built-in competition")
    profile: PathText | None = Field(None, description="replaces the built-in T4 timings")
    wheels: GlobPatterns = Field([], description="wheel files that every kernel installs before it starts")
    unchecked_imports: list[str] = Field([], description="modules that plug-ins may import without a wheel")
    inputs: Annotated[dict[Name, InputEntry], MAY_BE_BLANK] = {}
    sources: Annotated[dict[Name, SourceEntry], MAY_BE_BLANK] = {}
    families: dict[Name, FamilyEntry] = Field(
        max_length=MAX_ENTRIES, description="describe at least one family"
    )
    references: Annotated[dict[Name, ReferenceField], MAY_BE_BLANK] = {}
    primary: list[str] | None = Field(None, min_length=1, description="default: all references")
    study_folds: PathText | None = Field(None, description="a table of study and fold")
