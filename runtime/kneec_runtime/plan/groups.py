"""The plan's model inputs. Each is read from a study's files, or computed from another by a learned step."""

from collections.abc import Callable
from typing import Annotated

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.families import Family
from kneec_runtime.plan.identity import NotHashed
from kneec_runtime.plan.inputs import Input
from kneec_runtime.plan.measurements import InputSize


class Group(Frozen):
    """One model input: a dictionary of arrays that is made once per study and shared between families."""

    name: str
    input: Input
    step: Family | None = None
    """The model that computes the arrays, if any. It is loaded and priced like a family of one member."""
    origin: "Group | None" = None
    """The group whose arrays are the learned step's input."""
    measured: Annotated[InputSize | None, NotHashed] = None

    @property
    def chain(self) -> tuple["Group", ...]:
        """The chain of decode groups from the one that is read from files to this one, inclusive."""
        return (*self.origin.chain, self) if self.origin else (self,)

    def with_steps(self, edit: Callable[[Family], Family]) -> "Group":
        """Returns a copy of this group with `edit` applied to every learned step in its chain."""
        if not (self.step and self.origin):
            return self
        return self.model_copy(update={"step": edit(self.step), "origin": self.origin.with_steps(edit)})
