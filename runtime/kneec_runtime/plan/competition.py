"""The facts of a competition that the compiler and the kernel depend on."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from kneec_runtime.plan.base import Frozen


def finding_key(name: str) -> str:
    """A finding's name without what people type differently: case, apostrophes, spaces and underscores."""
    return "".join(c for c in name.casefold() if c.isalnum() and c != "\u02bc")


def _distinct(findings: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(map(finding_key, findings))) < len(findings):
        raise ValueError("two findings have the same name")
    return findings


class Split(Frozen):
    studies: str
    series: str
    images: str


class Columns(Frozen):
    study: str
    series: str
    plane: str
    fluid: str
    fat_suppressed: str


class Competition(Frozen):
    format: Literal[1] = 1
    slug: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]*$")]
    findings: Annotated[tuple[str, ...], Field(min_length=1), AfterValidator(_distinct)]
    columns: Columns
    test: Split
    train: Split
    sample_submission: str
    hidden_studies: Annotated[int, Field(gt=0)]
    limit_minutes: Annotated[float, Field(gt=0)]
