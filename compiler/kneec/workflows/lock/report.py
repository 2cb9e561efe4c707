"""What `kneec lock` has to say of each family."""

from dataclasses import dataclass, field
from pathlib import Path

from kneec.base.errors import Problem


@dataclass
class LockReport:
    path: Path
    states: dict[str, str] = field(default_factory=dict)
    """What became of each family that has no problem."""
    problems: list[Problem] = field(default_factory=list)
    written: bool = False

    def say(self, name: str, state: str) -> None:
        self.states[name] = "; ".join(filter(None, [self.states.get(name), state]))
