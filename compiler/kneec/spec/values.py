"""The value types and validators that specs and catalogs share."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, WithJsonSchema

from kneec.base.errors import suggest


def matches_pattern(pattern: str, what: str, help: str) -> AfterValidator:
    """Returns a validator that requires text to match `pattern`. `what` and `help` make its error message."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value[:80]!r} is not {what}\n{help}")
        return value

    return AfterValidator(check)


def one_of(kind: str, choices: Collection[str]) -> AfterValidator:
    """Returns a validator for choices known only at run time, such as the names of the built-in heads."""

    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(f"unknown {kind} {value[:80]!r}\n{suggest(value, choices)}")
        return value

    return AfterValidator(check)


def schema_choices(choices: Collection[str]) -> WithJsonSchema:
    """Lists the choices of `one_of` in the JSON Schema, so that editors can complete them."""
    return WithJsonSchema({"type": "string", "enum": list(choices)})


def by_shape(expected: str) -> Discriminator:
    """Picks a union's branch by the YAML shape, so that one mistake gives one error."""

    def shape(value: Any) -> str:
        if isinstance(value, str):
            return "<text>"
        return "<list>" if isinstance(value, list) else "<mapping>" if isinstance(value, dict) else "<other>"

    return Discriminator(shape, custom_error_type="shape", custom_error_message=expected)


def _path(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"{text[:80]!r} is not a path")
    return str(PurePosixPath(text.replace("\\", "/")))


def _inside_source(text: str) -> str:
    if PureWindowsPath(text).anchor or ".." in text.split("/"):
        raise ValueError(
            f"{text!r} lies outside its source\n"
            "define the folder or dataset under `sources`, and give only the file's path inside it here"
        )
    return text


MAX_ENTRIES = 1000
"""The most families in a catalog, blends in a spec, or members in a family."""
MAY_BE_BLANK = BeforeValidator(lambda value: {} if value is None else value)
"""Reads an empty section as an empty mapping, since all its lines may be commented out."""

Name = Annotated[
    str, matches_pattern(r"\w[\w.+-]{0,79}", "a name", "use up to 80 letters, digits and _ . + -")
]
PathText = Annotated[str, AfterValidator(_path)]
SourceFile = Annotated[PathText, AfterValidator(_inside_source)]
Count = Annotated[int, Field(strict=True, ge=1, le=1000)]
