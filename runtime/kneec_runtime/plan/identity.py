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
    """Marks a field that is left out of the plan's hash, because it cannot change a prediction."""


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
"""For each class, the fields that format 1 hashed even at their default values. Never add to this table."""


def stable_json(value: BaseModel) -> str:
    """Serialises a plan, or part of one, leaving out the fields added since format 1 that are unused."""
    return value.model_dump_json(exclude=_excluded(value))


def stable_hash(value: BaseModel) -> str:
    """Hashes a plan, or part of one, in a way that adding an unused field does not change."""
    return digest(stable_json(value))


def _excluded(value: Any) -> dict[Any, Any]:
    """Returns the fields to leave out of the hash, nested as pydantic's `exclude` argument expects."""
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
    """A model's never-hashed fields, and the defaults of the fields that were added after format 1."""
    released = _FORMAT_1_DEFAULTS.get(model.__name__, "").split()
    fields = model.model_fields.items()
    return [name for name, field in fields if NotHashed in field.metadata], {
        name: field.get_default(call_default_factory=True)
        for name, field in fields
        if not field.is_required() and name not in released
    }
