"""Collects the results of `kneec lock` for display."""

from dataclasses import dataclass, field
from pathlib import Path

from kneec.base.errors import Problem


@dataclass
class LockReport:
    """What `kneec lock` did to each family, and the problems that it found."""

    path: Path
    states: dict[str, str] = field(default_factory=dict)
    """The outcome for each family that has no problem, such as "unchanged"."""
    problems: list[Problem] = field(default_factory=list)
    written: bool = False

    def say(self, name: str, state: str) -> None:
        """Appends a phrase to a family's outcome."""
        self.states[name] = "; ".join(filter(None, [self.states.get(name), state]))
