"""The hash that identifies a plan in ledgers and receipts.

A plan that uses no new feature must keep the hash that an earlier release gave it. So a field that was added
after format 1 is hashed only when it differs from its default.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

from pydantic import BaseModel

from kneec_runtime.plan.base import digest


class NotHashed:
    """Annotates a new field that records a measurement or a check, and so cannot change a prediction."""


_FORMAT_1_DEFAULTS = {
    "BuiltinModel": "kind features slot_prior",
    "Competition": "format",
    "Family": "view pooling encoder_weights rename compute seconds_per_study compiled",
    "Member": "fold stages",
    "Mount": "upload",
    "Part": "key sha256 size",
    "Plan": "format trial max_failed task stand_ins synthetic",
    "Plugin": "options_json",
    "PluginInput": "recipe planes",
    "PluginModel": "kind",
    "Slot": "fluid fat_suppressed",
    "SlotsInput": "recipe slots older_rules",
    "StackInput": "recipe",
    "Task": "kind limit folds",
}
"""By class, the fields whose defaults format 1 wrote into the hashed text. Nothing is ever added here."""


def stable_json(value: BaseModel) -> str:
    """The JSON of a plan or of a part of one, which new fields leave unchanged until they are used."""
    return value.model_dump_json(exclude=_excluded(value))


def stable_hash(value: BaseModel) -> str:
    return digest(stable_json(value))


def _excluded(value: Any) -> dict[Any, Any]:
    """The fields to leave out, nested as pydantic's `exclude` argument takes them."""
    children: Iterable[tuple[Any, Any]]
    if isinstance(value, BaseModel):
        never_hashed, new_defaults = _new_fields(type(value))
        children = vars(value).items()
        unused = (name for name, default in new_defaults.items() if getattr(value, name) == default)
        own = dict.fromkeys([*never_hashed, *unused], True)
    elif isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
        children, own = enumerate(value), {}
    else:
        return {}
    nested = ((key, child) for key, child in children if child and type(child) not in (str, int, float))
    return {key: inner for key, child in nested if (inner := _excluded(child))} | own


@cache
def _new_fields(model: type[BaseModel]) -> tuple[list[str], dict[str, Any]]:
    """The fields that are never hashed, and the default of each other field that format 1 lacked."""
    released = _FORMAT_1_DEFAULTS.get(model.__name__, "").split()
    fields = model.model_fields.items()
    return [name for name, field in fields if NotHashed in field.metadata], {
        name: field.get_default(call_default_factory=True)
        for name, field in fields
        if not field.is_required() and name not in released
    }
