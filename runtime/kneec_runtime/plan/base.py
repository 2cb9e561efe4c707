"""The pydantic base classes of the plan and the receipt, and the text hash that they use."""

import hashlib
from typing import Any

from pydantic import BaseModel, ConfigDict


class LazyModel(BaseModel):
    """A pydantic model that builds its validator on first use, which keeps a command's start-up short."""

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # Stop pydantic from reading the caller's locals, which crashes Python 3.13.0 inside a comprehension.
        options["_parent_namespace_depth"] = 0
        return super().model_rebuild(**options)


class Frozen(LazyModel):
    """An immutable, hashable pydantic model that rejects unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def digest(text: str) -> str:
    """Returns the SHA-256 of a text, in hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()
