"""Words pydantic's errors for someone who typed the YAML."""

import re
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from kneec.base.errors import closest_match, suggest
from kneec_runtime.plan.inputs import BUILTIN_RECIPES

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
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "greater_than": "more than {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "less than {lt:g}",
    "less_than_equal": "at most {le:g}",
}
_LENGTHS = {"too_short": "at least {min_length}", "too_long": "at most {max_length}"}


def without_follow_on_errors(errors: list[ErrorDetails], root: type[BaseModel]) -> list[ErrorDetails]:
    """Leaves out a key that is missing because it is misspelt, and a list that is short of its bad items."""
    echoes = set()
    for error in errors:
        *holder, key = error["loc"] or ("",)
        echoes |= {("too_short", tuple(holder[:length])) for length in range(len(holder) + 1)}
        if error["type"] == "extra_forbidden":
            echoes.add(
                ("missing", (*holder, closest_match(str(key), _fields(root, _steps(error)[:-1])) or ""))
            )
    return [error for error in errors if (error["type"], error["loc"]) not in echoes]


def _steps(error: ErrorDetails) -> list[str]:
    """The keys that lead to the error, without list indices and union tags."""
    return [step for step in error["loc"] if isinstance(step, str) and not step.startswith(("<", "["))]


def explain_validation_error(error: ErrorDetails, root: type[BaseModel]) -> tuple[str, str | None, bool]:
    """The message, the fix, and whether the key is at fault rather than its value."""
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    steps = _steps(error)
    key = steps[-1] if steps else "the file"
    if kind == "extra_forbidden":
        return f"unknown key {key!r}", suggest(key, set(_fields(root, steps[:-1])) - {key}), True
    if kind == "missing":
        if isinstance(error["loc"][-1], int):
            return f"`{key}` has too few values", None, False
        field = _fields(root, steps[:-1]).get(key)
        return f"`{key}` is missing", field and field.description, True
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
        return f"{subject} must be {expected}, not {_shown(value)}", _fix(kind, key, value), False
    message, _, help = error["msg"].removeprefix("Value error, ").partition("\n")
    return message, help or None, error["loc"][-1:] == ("[key]",)


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a list of {len(value)}" if isinstance(value, list) else "a mapping"
    return "empty" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)[:60]


def _fix(kind: str, key: str, value: Any) -> str | None:
    if value is None and ":" in key:
        return "put a space after the colon"
    if value is None and key.isdigit():
        return "write decimals with a point, not a comma"
    if key == "families" and kind == "string_type" and isinstance(value, dict):
        return "list only names here, and give their numbers in `weights`"
    if kind == "float_type" and isinstance(value, str):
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


def _fields(root: type[BaseModel], steps: list[str]) -> dict[str, Any]:
    """The fields that may stand at the end of `steps`. Steps that are users' names are passed over."""
    fields = dict(root.model_fields)
    for step in steps:
        if step in fields and (models := _models(fields[step].annotation)):
            fields = {
                field.alias or name: field for model in models for name, field in model.model_fields.items()
            }
    return fields


def _models(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models(argument)]
