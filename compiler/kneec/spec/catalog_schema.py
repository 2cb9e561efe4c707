"""The pydantic models that define the keys of a catalog file."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from kneec.spec.input_schema import InputEntry
from kneec.spec.model_schema import (
    INCLUDE,
    CheckpointsField,
    EncoderWeightsEntry,
    ExtraFile,
    GlobPatterns,
    KeyPrefix,
    PluginOptions,
    PluginReference,
    PositiveSeconds,
)
from kneec.spec.source_schema import Owner, SourceEntry
from kneec.spec.table_schema import OofField, ReferenceField
from kneec.spec.values import (
    MAX_ENTRIES,
    MAY_BE_BLANK,
    Count,
    Name,
    PathText,
    matches_pattern,
    one_of,
    schema_choices,
)
from kneec_runtime.plan import Frozen, head_feeds
from kneec_runtime.plan.families import Features, Pooling, Route, View
from kneec_runtime.plan.inputs import Pixels

EncoderName = Annotated[
    str,
    matches_pattern(
        r"[A-Za-z0-9][A-Za-z0-9_.-]*",
        "a timm name",
        "write a name such as resnet18, with no `timm/` before it",
    ),
]
HeadName = Annotated[str, one_of("head", head_feeds()), schema_choices(head_feeds())]


class FamilyEntry(Frozen):
    """Models that share an input and an architecture. With only `oof`, it can be scored but not built."""

    mistaken_keys: ClassVar = {
        **dict.fromkeys(("extends", "base", "from"), "to copy another family's keys, use `like`"),
        **dict.fromkeys(("backbone", "arch"), "name a timm model with `encoder`"),
        **dict.fromkeys(("size", "image_size", "img_size"), "give the image size with `resolution`"),
        **dict.fromkeys(("wheels", "unchecked_imports"), "move it to the top level of the catalog"),
        "weights": "name the files with `checkpoints`; a family's weight in the average goes in the spec",
        "members": "name the files with `checkpoints`; to run only some of them, use `members` in the spec",
        "recipe": "put it in an entry under `inputs`, and name that entry with `input`",
    }

    like: str | None = Field(
        None,
        description="The name of one other family, from which this one copies every key that it does not "
        "set, except `oof`.",
    )
    input: str | None = Field(
        None, description="The name of an entry under `inputs`, which says how the MRI is read."
    )
    encoder: EncoderName | None = Field(
        None,
        description="The name of a timm model, such as resnet18. For your own network, use `model` instead.",
    )
    head: HeadName | None = Field(
        None, description="The built-in head on top of the encoder, such as window_attention."
    )
    features: Features = Field(
        "cls_mean",
        description="For the slot_attention head: which of a transformer's tokens make up an image's "
        "features.",
    )
    slot_prior: bool = Field(
        False, description="For the slot_attention head: set this if the checkpoints hold `head.slot_prior`."
    )
    model: PluginReference | None = Field(
        None,
        description="The function that builds your own network, as FILE.py:FUNCTION. It replaces `encoder` "
        "and `head`.",
    )
    options: PluginOptions = Field(
        {}, description="Settings that are passed to your `model`, as in `options: {width: 256}`."
    )
    include: GlobPatterns = Field([], description=INCLUDE)
    resolution: Pixels | None = Field(
        None,
        description="The side, in pixels, that images are resized to. The default is the input's `size`.",
    )
    windows: Count | None = Field(
        None,
        description="How many windows of three neighbouring slices the model sees. The default is all that "
        "the input has.",
    )
    view: View = Field("plain", description="A test-time augmentation to apply to the input.")
    findings: Annotated[list[str], Field(min_length=1, max_length=MAX_ENTRIES)] | None = Field(
        None,
        description="The findings that the model predicts, in the order of its outputs. The default is all "
        "of them.",
    )
    pooling: dict[str, Pooling] = Field(
        {},
        description="For the slot_attention head: how each finding is pooled over windows, as in `pooling: "
        "{ACL: max}`.",
    )
    source: str | None = Field(
        None, description="The name of an entry under `sources`, which says where the checkpoints are."
    )
    checkpoints: CheckpointsField | None = Field(
        None,
        description="The checkpoint files inside the source: one name, a name with {fold} in it, or a list.",
    )
    folds: Annotated[int, Field(strict=True, ge=1, le=100)] | None = Field(
        None,
        description="The number of folds, as in `folds: 5`. {fold} in a file name then counts from 0 to 4.",
    )
    encoder_weights: EncoderWeightsEntry | None = Field(
        None, description="One frozen encoder that all the heads share, as {source: NAME, file: FILE}."
    )
    rename: dict[str, str] = Field(
        {},
        description="Key prefixes in the checkpoint, each with the prefix that replaces it, as in `rename: "
        "{net.: model.}`.",
    )
    ignore: list[KeyPrefix] = Field(
        [],
        description="Prefixes of keys or settings in the checkpoint to ignore, as in `ignore: [aux_head.]`.",
    )
    extra_files: dict[Name, ExtraFile] = Field(
        {},
        description="Other files that your `model` reads from `context.extra_files`, as in `{stats: "
        "stats.json}`.",
    )
    seconds_per_study: PositiveSeconds | None = Field(
        None, description="How long one member takes for a study on one GPU, with the family's own `windows`."
    )
    route: Route | None = Field(
        None,
        description="Forces one way of running the encoder. The default is the fastest way that gives the "
        "right answer.",
    )
    oof: OofField | None = Field(
        None,
        description="The path of the family's out-of-fold predictions. Write {fold} in it if each fold has "
        "its own file.",
    )
    trained_on: PathText | None = Field(
        None, description="The table of studies and folds that these weights were trained with."
    )


class CatalogFile(Frozen):
    """A kneec catalog: the families that specs choose from. Paths are relative to this file."""

    mistaken_keys: ClassVar = dict.fromkeys(FamilyEntry.model_fields, "it belongs inside a family")

    format: Literal[1] = 1
    owner: Owner | None = Field(
        None, description="Your Kaggle user name. By default `kneec push` takes it from your account."
    )
    competition: PathText | None = Field(
        None, description="A file that describes another competition. The default is the RSNA Knee challenge."
    )
    profile: PathText | None = Field(
        None,
        description="A file of timings from `kneec calibrate`. The default is the built-in timings for two "
        "T4s.",
    )
    wheels: GlobPatterns = Field(
        [],
        description="Wheel files that every kernel installs before it starts, as in `wheels: "
        "[wheels/*.whl]`.",
    )
    unchecked_imports: list[str] = Field(
        [], description="Modules that your code may import although neither Kaggle nor a wheel has them."
    )
    inputs: Annotated[dict[Name, InputEntry], MAY_BE_BLANK] = Field(
        {}, description="The ways of reading a study, by name, as in `my_input: {recipe: my_code.py:read}`."
    )
    sources: Annotated[dict[Name, SourceEntry], MAY_BE_BLANK] = Field(
        {},
        description="The places that hold checkpoints, by name, as in `mine: {local: weights}` or `{dataset: "
        "OWNER/SLUG}`.",
    )
    families: dict[Name, FamilyEntry] = Field(
        max_length=MAX_ENTRIES,
        description="Your models, by name. Each has an `input`, a `model` or else an `encoder` and a "
        "`head`, a `source` and `checkpoints`.",
    )
    references: Annotated[dict[Name, ReferenceField], MAY_BE_BLANK] = Field(
        {},
        description="Tables of labels to score against, by name, as in `references: {gpt: labels/gpt.csv}`.",
    )
    primary: list[str] | None = Field(
        None,
        min_length=1,
        description="The references that the main score is averaged over. The default is all of them.",
    )
    study_folds: PathText | None = Field(
        None, description="The path of a table that gives each training study's fold."
    )
