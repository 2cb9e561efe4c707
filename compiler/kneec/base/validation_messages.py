"""Rewrites pydantic's validation errors as messages for the person who wrote the YAML."""

import re
from typing import Any, get_args

from pydantic import BaseModel, Tag
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from kneec.base.errors import closest_match, suggest
from kneec_runtime.plan.inputs import BUILTIN_RECIPES

_Location = tuple[int | str, ...]
_EXPECTED = {
    "float_type": "a number",
    "finite_number": "a finite number",
    "int_type": "a whole number",
    "string_type": "text",
    "string_pattern_mismatch": "text that matches {pattern}",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "`key: value` pairs",
    "model_type": "`key: value` pairs",
    "greater_than": "more than {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "less than {lt:g}",
    "less_than_equal": "at most {le:g}",
}
_COLLECTIONS = ("dict_type", "model_type", "list_type", "tuple_type")
_LENGTHS = {"too_short": "at least {min_length}", "too_long": "at most {max_length}"}


def without_follow_on_errors(errors: list[ErrorDetails], root: type[BaseModel]) -> list[ErrorDetails]:
    """Removes errors that only follow from others, such as a key that is missing because it was misspelt."""
    echoes = set()
    for error in errors:
        *holder, key = error["loc"] or ("",)
        echoes |= {("too_short", tuple(holder[:length])) for length in range(len(holder) + 1)}
        if error["type"] == "extra_forbidden":
            meant = closest_match(str(key), _fields(_models_at(root, tuple(holder))))
            echoes.add(("missing", (*holder, meant or "")))
    return [error for error in errors if (error["type"], error["loc"]) not in echoes]


def _steps(error: ErrorDetails) -> list[str]:
    """Returns the keys that lead to the error, without list indices and union tags."""
    return [step for step in error["loc"] if isinstance(step, str) and not step.startswith(("<", "["))]


def explain_validation_error(error: ErrorDetails, root: type[BaseModel]) -> tuple[str, str | None, bool]:
    """Returns an error's message, its help, and whether to point at the key instead of its value."""
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    steps = _steps(error)
    key = steps[-1] if steps else "the file"
    if kind == "extra_forbidden":
        return f"unknown key {key!r}", _unknown_key_help(key, _models_at(root, error["loc"][:-1])), True
    if kind == "missing":
        if isinstance(error["loc"][-1], int):
            return f"`{key}` has too few values", None, False
        return f"`{key}` is missing", _description(root, error["loc"]), True
    if key == "format" and kind == "literal_error":
        return f"format {value!r} is not one that this kneec reads", "upgrade kneec", False
    if kind == "recipe" and isinstance(value, dict) and value.get("recipe"):
        recipes = (*BUILTIN_RECIPES, "FILE.py:FUNCTION")
        return f"unknown recipe {_shown(value['recipe'])}", suggest(str(value["recipe"]), recipes), False
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        fix = f"write [{value}], or `all`" if choices == ["all"] else suggest(str(value), choices)
        return f"`{key}` cannot be {_shown(value)}", fix, False
    if kind in _LENGTHS:
        return f"`{key}` must hold {_LENGTHS[kind].format(**context)}, not {len(value)}", None, False
    if kind in _EXPECTED:
        expected = _EXPECTED[kind].format(**context)
        subject = f"each of `{key}`" if isinstance(error["loc"][-1], int) else f"`{key}`"
        help = _fix(kind, key, value)
        if kind in _COLLECTIONS or isinstance(value, list | dict):
            help = help or _description(root, error["loc"])
        return f"{subject} must be {expected}, not {_shown(value)}", help, False
    if kind == "shape":
        message = f"`{key}` must be {error['msg']}, not {_shown(value)}"
        return message, _fix(kind, key, value) or _description(root, error["loc"]), False
    message, _, help = error["msg"].removeprefix("Value error, ").partition("\n")
    return message, help or None, error["loc"][-1:] == ("[key]",)


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a list of {len(value)}" if isinstance(value, list) else "`key: value` pairs"
    return "empty" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)[:60]


def _fix(kind: str, key: str, value: Any) -> str | None:
    if value is None and ":" in key:
        return "put a space after the colon"
    if value is None and key.isdigit():
        return "write decimals with a point, not a comma"
    if key == "families" and kind in ("string_type", "shape") and isinstance(value, dict):
        return "list only the names here, and give the numbers in `weights`"
    if kind == "float_type" and isinstance(value, str):
        if key == "cap" and (hours := re.fullmatch(r"(\d{1,2}) ?h\w*", value)):
            return f"write minutes: {int(hours[1]) * 60}"
        if clock := re.fullmatch(r"(\d{1,2}):(\d\d)", value):
            return f"write minutes: {int(clock[1]) * 60 + int(clock[2])}"
        return "write digits with a decimal point, and no quotes or unit"
    if kind == "int_type" and isinstance(value, str | float):
        return "write digits alone, with no quotes, point or unit"
    if kind == "string_type" and isinstance(value, int | float):
        return "put it in quotes"
    if kind in ("list_type", "tuple_type") and isinstance(value, str):
        return f"write [{value}]"
    return None


def _unknown_key_help(key: str, models: list[type[BaseModel]]) -> str:
    """A model may have `mistaken_keys`, with advice for keys that belong elsewhere or have another name."""
    for model in models:
        if advice := getattr(model, "mistaken_keys", {}).get(key):
            return str(advice)
    return suggest(key, set(_fields(models)) - {key})


def _description(root: type[BaseModel], location: _Location) -> str | None:
    """The description of the innermost field on the way to `location`."""
    fields = (_fields(_models_at(root, location[:end])).get(str(step)) for end, step in enumerate(location))
    return next((field.description for field in reversed(list(fields)) if field), None)


def _fields(models: list[type[BaseModel]]) -> dict[str, FieldInfo]:
    """Returns the fields that are allowed after `steps`.

    Steps that are names chosen by the user are skipped.
    """
    return {field.alias or name: field for model in models for name, field in model.model_fields.items()}


def _models_at(root: type[BaseModel], location: _Location) -> list[type[BaseModel]]:
    """The models whose keys may stand at `location`. Steps that are users' names are passed over."""
    models = [root]
    for step in location:
        if field := _fields(models).get(str(step)):
            models = _models_in(field.annotation, location) or models
    return models


def _models_in(annotation: Any, location: _Location) -> list[type[BaseModel]]:
    """The models in a type, without the branches of a tagged union that `location` did not take."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    arguments = get_args(annotation)
    if any(isinstance(argument, Tag) and argument.tag not in location for argument in arguments):
        return []
    return [model for argument in arguments for model in _models_in(argument, location)]
