"""What all parts of a plan have in common."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """An immutable value, so that equal work merges by itself in sets and dictionaries."""

    # A command builds only the validators that it uses, which keeps start-up short.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Plugin(Frozen):
    """A function in a user's own file. The file's text travels in the plan."""

    file: str
    function: str
    source: str
    options_json: str = "{}"

    @property
    def sha256(self) -> str:
        return digest(self.source)

    @property
    def options(self) -> dict[str, Any]:
        return dict(json.loads(self.options_json))
