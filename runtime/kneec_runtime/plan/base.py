"""What all parts of a plan have in common."""

import hashlib
from typing import Any

from pydantic import BaseModel, ConfigDict


class Deferred(BaseModel):
    """A command builds only the validators that it uses, which keeps start-up short."""

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # Without pydantic's look at the caller's locals, which crashes Python 3.13.0 inside a comprehension.
        options["_parent_namespace_depth"] = 0
        return super().model_rebuild(**options)


class Frozen(Deferred):
    """An immutable value, so that equal work merges by itself in sets and dictionaries."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
