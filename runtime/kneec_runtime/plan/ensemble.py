"""The tree of weighted blends that combines the families' predictions into a submission."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from kneec_runtime.plan.base import Frozen


@cache
def reducer_names() -> tuple[str, ...]:
    """Lists the reducers by their file names. Importing them would make `kneec build` wait for numpy."""
    folder = Path(__file__).parents[1] / "blend" / "reducers"
    return tuple(sorted(file.stem for file in folder.glob("[!_]*.py")))


class Term(Frozen):
    """One input of a blend: a family or an earlier blend, with its weight for each finding."""

    source: str
    weights: tuple[float, ...]


class Blend(Frozen):
    """A weighted mean of terms. They are sorted by name, and their weights sum to 1 for a covered finding."""

    name: str
    reducer: str
    fold_reducer: str | None
    terms: tuple[Term, ...]

    @property
    def covers(self) -> tuple[bool, ...]:
        """For each finding, whether any term has weight in it. Models of few findings may leave gaps."""
        return tuple(map(any, zip(*(term.weights for term in self.terms), strict=True)))


ROOT = ""
"""The name of the blend that is submitted. It comes last, after the blends that it uses."""


def source_shares(blends: tuple[Blend, ...]) -> dict[str, tuple[float, ...]]:
    """Returns the overall weight of each family and each blend in the submission, for each finding."""
    count = len(blends[-1].terms[0].weights)
    shares: dict[str, tuple[float, ...]] = defaultdict(lambda: (0.0,) * count, {ROOT: (1.0,) * count})
    for blend in reversed(blends):
        for term in blend.terms:
            columns = zip(shares[term.source], shares[blend.name], term.weights, strict=True)
            shares[term.source] = tuple(so_far + share * weight for so_far, share, weight in columns)
    return dict(shares)


def family_shares(blends: tuple[Blend, ...]) -> dict[str, tuple[float, ...]]:
    """Returns each family's overall weight in the submission for each finding, sorted by family name."""
    names = {blend.name for blend in blends}
    return {name: shares for name, shares in sorted(source_shares(blends).items()) if name not in names}
