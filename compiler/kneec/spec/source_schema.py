"""The catalog's `sources`: the folders and places on Kaggle that hold checkpoints."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from kneec.spec.values import PathText, matches_pattern
from kneec_runtime.plan import Frozen

_WORD = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
Owner = Annotated[str, matches_pattern(_WORD, "a Kaggle user name", "use the name in your profile's address")]
KaggleReference = Annotated[
    str,
    matches_pattern(
        rf"({_WORD}/)?{_WORD}",
        "a Kaggle reference",
        "write OWNER/SLUG, as at the end of its address on Kaggle",
    ),
]
ModelReference = Annotated[
    str,
    matches_pattern(
        rf"({_WORD}/){{3,4}}[0-9]+", "a Kaggle model", "write OWNER/MODEL/FRAMEWORK/VARIATION/VERSION"
    ),
]


class SourceEntry(Frozen):
    """A folder, or a place on Kaggle, that holds checkpoints."""

    mistaken_keys: ClassVar = dict.fromkeys(("path", "folder", "dir"), "name a folder with `local`")

    local: PathText | None = Field(
        None,
        description="A folder on this machine. On its own, `kneec push` uploads the files from it; with a "
        "place on Kaggle, it is a local copy of that.",
    )
    dataset: KaggleReference | None = Field(None, description="A Kaggle dataset, as OWNER/SLUG.")
    model: ModelReference | None = Field(
        None, description="A Kaggle model, as OWNER/MODEL/FRAMEWORK/VARIATION/VERSION."
    )
    kernel: KaggleReference | None = Field(
        None, description="A Kaggle notebook whose output holds the files, as OWNER/SLUG."
    )

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        remote = [place for place in (self.dataset, self.model, self.kernel) if place]
        if len(remote) > 1 or not (remote or self.local):
            raise ValueError(
                "a source needs one place\n"
                "give `local`, or one of `dataset`, `model` and `kernel`, with `local` as an optional copy"
            )
        return self
