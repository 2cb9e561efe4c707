"""An input as a plan holds it: read from the study's files, or made from another by a learned step."""

from collections.abc import Callable
from typing import Annotated

from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.families import Family
from kneec_runtime.plan.identity import NotHashed
from kneec_runtime.plan.inputs import Input
from kneec_runtime.plan.measurements import InputSize


class Group(Frozen):
    """One dictionary of arrays that is made once for every study, whichever families use it."""

    name: str
    input: Input
    step: Family | None = None
    """The learned step that makes the arrays. It is loaded, locked and priced as a family of one member."""
    origin: "Group | None" = None
    """What the step is given."""
    measured: Annotated[InputSize | None, NotHashed] = None

    @property
    def chain(self) -> tuple["Group", ...]:
        """The group that is read from files, and then each group that is made from it, up to this one."""
        return (*self.origin.chain, self) if self.origin else (self,)

    def with_steps(self, edit: Callable[[Family], Family]) -> "Group":
        """This group with each learned step of its chain edited."""
        if not (self.step and self.origin):
            return self
        return self.model_copy(update={"step": edit(self.step), "origin": self.origin.with_steps(edit)})
