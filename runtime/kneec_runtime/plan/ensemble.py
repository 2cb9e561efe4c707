"""The blend tree."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from kneec_runtime.plan.base import Frozen


@cache
def reducer_names() -> tuple[str, ...]:
    """From file names alone, so that `build` does not wait for numpy."""
    folder = Path(__file__).parents[1] / "blend" / "reducers"
    return tuple(sorted(file.stem for file in folder.glob("[!_]*.py")))


class Term(Frozen):
    """A family or an earlier blend, with its weight in each finding."""

    source: str
    weights: tuple[float, ...]


class Blend(Frozen):
    """Terms in name order, whose weights add up to one in each finding that the blend covers."""

    name: str
    reducer: str
    fold_reducer: str | None
    terms: tuple[Term, ...]

    @property
    def covers(self) -> tuple[bool, ...]:
        """For each finding, whether some term has weight in it. A blend of specialists may lack some."""
        return tuple(map(any, zip(*(term.weights for term in self.terms), strict=True)))


ROOT = ""
"""The name of the blend that is submitted. It comes last, after the blends that it uses."""


def source_shares(blends: tuple[Blend, ...]) -> dict[str, tuple[float, ...]]:
    """Each family's and each blend's weight in each finding, multiplied down the tree."""
    count = len(blends[-1].terms[0].weights)
    shares: dict[str, tuple[float, ...]] = defaultdict(lambda: (0.0,) * count, {ROOT: (1.0,) * count})
    for blend in reversed(blends):
        for term in blend.terms:
            columns = zip(shares[term.source], shares[blend.name], term.weights, strict=True)
            shares[term.source] = tuple(so_far + share * weight for so_far, share, weight in columns)
    return dict(shares)


def family_shares(blends: tuple[Blend, ...]) -> dict[str, tuple[float, ...]]:
    """The families among `source_shares`, in name order."""
    names = {blend.name for blend in blends}
    return {name: shares for name, shares in sorted(source_shares(blends).items()) if name not in names}
