"""The Kaggle machine that a kernel asks for."""

from typing import Annotated

from pydantic import Field

from kneec_runtime.plan.base import Frozen


class Accelerator(Frozen):
    """One of Kaggle's GPU machines. A profile declares it, and the plan carries it to the kernel."""

    name: str
    """The machine's name in messages, such as "two T4s"."""
    machine_shape: str
    """The machine's identifier in Kaggle's kernel metadata."""
    card: str
    """The name that torch reports for each GPU."""
    gpus: Annotated[int, Field(strict=True, ge=1, le=16)]

    @property
    def devices(self) -> tuple[str, ...]:
        return tuple(f"cuda:{index}" for index in range(self.gpus))


DEFAULT_ACCELERATOR = Accelerator(name="two T4s", machine_shape="NvidiaTeslaT4", card="Tesla T4", gpus=2)
"""The machine that is used when a plan or profile does not declare one."""
